#!/usr/bin/env bash
# Packs the GPU bundle, and uses it from another folder with the simulated GPU.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$(readlink -f "$0")")/../../tools/setup.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
"$root/tools/gpu-bundle" bundle.tar.xz >/dev/null
(($(stat -c %s bundle.tar.xz) < 48 << 20)) || die "the archive is over 48 MiB"
tar xf bundle.tar.xz

libraries=$(LD_LIBRARY_PATH=$work/opperf-gpu/lib ldd opperf-gpu/bin/opperf)
for name in libopperf libdnnl libopenblas libgomp; do
  grep -qF "=> $work/opperf-gpu/lib/$name.so" <<<"$libraries" || die "$name is not the bundle's"
done
if ! has_gpu; then
  if opperf-gpu/gpu-check verify 2>refusal; then die "gpu-check passed without a GPU"; fi
  grep -F "gpu(0) is not available" refusal
fi

export OPPERF_CUDA_MODULE=$build_folder/tests/libopperf_simulated.so
opperf-gpu/gpu-check verify -- relu softmax
if opperf-gpu/gpu-check verify --limit 3 >summary; then die "gpu-check passed without finishing"; fi
grep -F "verify-float32 out of time" summary
grep -qF '"complete":false' gpu-results/verify-float32.json || die "the partial results are gone"
# A simulated GPU misses the targets, but each of their cases must be timed.
LD_LIBRARY_PATH=$work/opperf-gpu/lib \
  python3 opperf-gpu/benchmarks/gpu_targets.py --build opperf-gpu --side 64 >targets || true
(($(grep -cE 'ward \| [0-9]+% \|' targets) == 32)) || die "not every case was timed:"$'\n'"$(<targets)"
say "the GPU bundle works"
