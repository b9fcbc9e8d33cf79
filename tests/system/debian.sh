#!/usr/bin/env bash
# Tries opperf in a minimal Debian 12 root, so that no package is assumed. It needs root.
#
#   tests/system/debian.sh package [NAME|GLOB ...]   apt installs the .deb, which runs the smoke suite
#   tests/system/debian.sh wheel [NAME|GLOB ...]     pip installs the wheel, which does the same. It also says
#                                                    how long the first checked time took. OPPERF_WHEEL names one that is built
#   tests/system/debian.sh checkout [COMMAND]        the README's two commands, or another, in a copy of
#                                                    the working tree. That is a build from cold
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$(readlink -f "$0")")/../../tools/setup.sh"

[[ ${1:-} =~ ^(package|wheel|checkout)$ ]] || die "usage: tests/system/debian.sh package|wheel|checkout"
((EUID == 0)) || die "debootstrap and chroot need root"
[[ -z $conda ]] || die "leave the conda environment first"
install_packages debootstrap debian-archive-keyring git

system=$(mktemp -d)
trap 'rm -rf --one-file-system "$system"' EXIT
chmod 755 "$system"
say "making a minimal Debian root"
log=$(unshare --mount debootstrap --variant=minbase bookworm "$system" 2>&1) ||
  die "debootstrap failed:"$'\n'"$log"

# It reaches packages as this machine does, and starts no service.
cp -L /etc/hosts "$system/etc/"
apt-config dump | { grep -E '^Acquire::(https?::Proxy|Check-)' || true; } >"$system/etc/apt/apt.conf.d/90host"
printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$system/usr/sbin/policy-rc.d"
variables=(HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin)
for name in http_proxy https_proxy no_proxy PIP_INDEX_URL; do
  [[ -z ${!name:-} ]] || variables+=("$name=${!name}")
done
if [[ -n ${PIP_CERT:-} ]]; then
  # Not at its own path, which installing ca-certificates may overwrite.
  install -m 644 "$PIP_CERT" "$system/etc/host-certificates.crt"
  variables+=(PIP_CERT=/etc/host-certificates.crt)
fi

# The mounts and any stray process end with the namespaces.
inside() {
  # shellcheck disable=SC2016
  unshare --mount --pid --fork --kill-child sh -ec '
    mount -t proc proc "$0/proc"
    mount --rbind /dev "$0/dev"
    mount --rbind /sys "$0/sys"
    exec chroot "$0" env -i "$@"' "$system" "${variables[@]}" bash -ec "$@"
}

if [[ $1 == package ]]; then
  "$root/tools/package" "$system/tmp" >/dev/null
  inside 'apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends /tmp/opperf_*.deb >/dev/null
    opperf run --suite smoke "$@" -o /tmp/smoke.json' bash "${@:2}"
elif [[ $1 == wheel ]]; then
  if [[ -n ${OPPERF_WHEEL:-} ]]; then cp "$OPPERF_WHEEL" "$system/tmp"; else "$root/tools/wheel" "$system/tmp" >/dev/null; fi
  # shellcheck disable=SC2016
  inside 'apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends python3-venv >/dev/null
    SECONDS=0
    python3 -m venv /root/tools
    /root/tools/bin/pip install -q /tmp/opperf-*.whl
    /root/tools/bin/opperf softmax --set data=64x32000 | grep -w passed
    echo "installing the wheel and a first checked time took $SECONDS s"
    /root/tools/bin/opperf run --suite smoke "$@" -o /tmp/smoke.json' bash "${@:2}"
else
  mkdir "$system/root/opperf"
  git -C "$root" ls-files -z --cached --others --exclude-standard |
    tar -C "$root" --null --ignore-failed-read -T - -c | tar -C "$system/root/opperf" -x
  inside "cd /root/opperf; ${2:-tools/opperf run --suite smoke; tools/test}"
fi
say "it works in a minimal Debian root"
