#!/usr/bin/env bash
# Installs opperf in each way into a temporary folder, and uses it there with the build out of reach.
#
#   tests/system/install.sh [WAY ...] [-- NAME|GLOB ...]
#
# The ways are tree, tarball, deb, wheel, pip and git, which installs the last commit; by default all. The names
# narrow the smoke suite. The wheel goes beside the PyTorch of tools/peers, on its Python, if that is there.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$(readlink -f "$0")")/../../tools/setup.sh"

ways=()
while (($# > 0)) && [[ $1 != -- ]]; do
  [[ $1 =~ ^(tree|tarball|deb|wheel|pip|git)$ ]] || die "\"$1\" is none of tree, tarball, deb, wheel, pip, git"
  ways+=("$1")
  shift
done
names=("${@:2}")
((${#ways[@]} > 0)) || ways=(tree tarball deb wheel pip git)

set_up opperf
install_packages python3 python3-venv git
unset OPPERF_LIBRARY OPPERF_PROGRAM OPPERF_PYTHON_DIR PYTHONPATH LD_LIBRARY_PATH
work=$(realpath "$(mktemp -d)")
restore_build() { [[ ! -d $build_folder-aside ]] || mv -T "$build_folder-aside" "$build_folder"; }
trap 'restore_build; rm -rf "$work"' EXIT
cd "$work"
cp -r "$root/examples" "$root/tests/system/consumer" "$root/tests/system/installed.sh" .
cat >trace.json <<'JSON'
{"traceEvents": [{"ph": "X", "cat": "cpu_op", "name": "aten::relu", "pid": 1, "tid": 1, "ts": 0, "dur": 5,
  "args": {"Input Dims": [[8, 8]], "Input type": ["float"], "Concrete Inputs": [""]}}]}
JSON

# use PROGRAM PREFIX PYTHON
use() {
  if unshare --map-root-user --mount true 2>/dev/null; then
    # shellcheck disable=SC2016
    unshare --map-root-user --mount sh -c 'mount -t tmpfs none "$0" && exec "$@"' "$root" \
      ./installed.sh "$@" "${names[@]}"
  else
    # Without namespaces, the whole checkout cannot be hidden.
    mv -T "$build_folder" "$build_folder-aside"
    ./installed.sh "$@" "${names[@]}"
    restore_build
  fi
}

# use_tree PREFIX [PROGRAM]
use_tree() {
  [[ -d numpy ]] || { python3 -m venv numpy && numpy/bin/pip install -q numpy; }
  PYTHONPATH=$1/share/opperf/python use "${2:-$1/bin/opperf}" "$1" "$work/numpy/bin/python"
}

# use_pip FOLDER REQUIREMENT [PYTHON]: another Python than python3 lends the environment its packages.
use_pip() {
  local version
  "${3:-python3}" -m venv ${3:+--system-site-packages} "$1"
  (cd "$root" && "$work/$1/bin/pip" install -q "$2")
  version=$("$1/bin/python" -c 'from importlib.metadata import version; print(version("opperf"))')
  [[ $("$1/bin/opperf" --version) == "opperf $version" ]] ||
    die "pyproject.toml and CMakeLists.txt differ in the version"
  use "$work/$1/bin/opperf" "$("$1/bin/python" -c 'import opperf; print(*opperf.__path__)')" "$work/$1/bin/python"
}

package() { [[ -d packages ]] || "$root/tools/package" packages >&2; }

for way in "${ways[@]}"; do
  say "installing: $way"
  case $way in
    tree)
      cmake --install "$build_folder" --prefix "$work/first" >/dev/null
      mv first "moved là"
      ln -s "$work/moved là/bin/opperf" link
      use_tree "$work/moved là" "$work/link"
      ;;
    tarball)
      package
      tar -xzf packages/*.tar.gz
      use_tree "$(echo "$work"/opperf-*-linux-*)"
      ;;
    deb)
      # debian.sh lets apt install it, which also shows that it names all that it needs.
      if [[ -n $conda ]] || ! command -v dpkg >/dev/null; then
        say "skipped: this build is not on Debian's packages"
        continue
      fi
      package
      dpkg-deb --extract packages/*.deb deb
      use_tree "$work/deb/usr"
      ;;
    wheel)
      if [[ -n $conda ]] || ! command -v dpkg >/dev/null; then
        say "skipped: this build is not on Debian's packages"
        continue
      fi
      torch=$peers/torch/bin/python
      [[ -x $torch ]] || { torch='' && say "not tested: the wheel beside PyTorch, which tools/test --peers installs"; }
      use_pip wheel "$("$root/tools/wheel" wheels)" "$torch"
      ;;
    pip) use_pip pip . ;;
    git) use_pip git "git+file://$root" ;;
  esac
done
say "the installations work"
