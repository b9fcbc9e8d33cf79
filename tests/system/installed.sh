#!/usr/bin/env bash
# Uses one installation of opperf, from the current folder. install.sh runs a copy of this where the
# checkout is out of reach.
#
#   installed.sh PROGRAM PREFIX PYTHON [NAME|GLOB ...]
#
# PYTHON must import that installation's package. The folder holds a copy of examples/ and consumer/.
set -euo pipefail
program=$1 prefix=$2 python=$3
shift 3
trap 'echo "$program: line $LINENO failed: $BASH_COMMAND" >&2' ERR
out=$(mktemp -d "$PWD/out.XXXXXX")

quietly() { "$@" &>"$out/log" || { cat "$out/log" >&2 && false; }; }

quietly "$program" run --suite smoke "$@" -o "$out/smoke.json"
tail -n 1 "$out/log"

# The libraries are its own, and it has the OpenBLAS that it was built with.
libraries=$(ldd "$prefix/bin/opperf")
[[ $(grep -cF "=> $prefix/bin/../lib/libopperf" <<<"$libraries") == 2 ]]
[[ $libraries != *openblas-pthread* && $libraries != *"not found"* ]]

# The Python workers, the importers, and the program as another's side.
quietly "$program" 'relu(data=64)' -r 3 --provider "examples/numpy_kernels.py:relu:$python"
quietly "$program" profile trace.json --python "$python" --dry-run
grep -q '^relu(data=8x8)' "$out/log"
quietly "$program" verify 'relu(data=64)' --provider "$program"

cat >"$out/halve.py" <<'PYTHON'
import numpy as np

def inputs(n=4096):
    return (np.random.rand(n).astype(np.float32),)

def reference(x):
    return x / 2

sides = {"mine": lambda x: x * 0.5}
PYTHON
quietly "$program" run --problem "$out/halve.py" --python "$python"
[[ $(grep -c ' passed ' "$out/log") == 2 ]]

# A plug-in's OpenMP is the program's. A second one would find its thread pinned, and use one CPU.
cat >"$out/cpus.c" <<'C'
#include <omp.h>
#include "opperf/plugin.h"
int opperf_identity(void* self, const OpperfValue* args, int32_t count, OpperfValue* result) {
  return opperf_unsupported(self, omp_get_num_procs() == CPUS ? "it has all CPUs" : "it lacks CPUs");
}
C
cc -fopenmp -shared -fPIC "-DCPUS=$(nproc)" "-I$prefix/include" "$out/cpus.c" -o "$out/cpus.so"
"$program" run 'identity(data=8)' --provider "$out/cpus.so" &>"$out/log" || true
grep -q 'it has all CPUs' "$out/log"

if "$python" -c 'import torch' 2>/dev/null; then
  for modules in 'torch, opperf' 'opperf, torch'; do
    quietly "$python" -c "import $modules
x = torch.rand(256, 256)
assert torch.allclose(torch.from_dlpack(opperf.nd.dot(*[opperf.nd.array(x.numpy())] * 2)), x @ x)
assert 'mine' in str(opperf.bench({'eager': torch.relu, 'mine': lambda x: x.clamp(min=0)}, x))"
  done
  quietly "$program" 'softmax(data=64x512)' --provider native --provider "torch:$python"
fi

quietly "$python" examples/python_tour.py
"$python" - "$prefix" <<'PYTHON'
import sys
from pathlib import Path

from opperf import _program, benchmark

assert _program.library_path().samefile(Path(sys.argv[1], "lib/libopperf.so"))
[result] = benchmark.run_performance_test("relu", {"data": (64,)}, warmup=1, runs=3)
assert result["relu"][0]["avg_time_forward_relu"] > 0
PYTHON

version=$("$program" --version)
quietly cmake -S consumer -B "$out/consumer" -G Ninja "-DCMAKE_PREFIX_PATH=$prefix" "-DWANTED=${version#opperf }"
quietly cmake --build "$out/consumer"
[[ $("$out/consumer/cube") == *"y = 1 8 27"* ]]
quietly "$program" verify --provider "$out/consumer/libdeclared.so"

# completions WORD...: what the shell offers for the last word.
completions() {
  COMP_WORDS=("$program" "$@") COMP_CWORD=$#
  _opperf "$program" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
  echo "${COMPREPLY[*]}"
}
# shellcheck source=tools/completion.bash
source "$prefix/share/bash-completion/completions/opperf"
[[ $(completions merg) == merge && $(completions gate --sha) == --shard ]]
[[ $(completions run log_so) == log_softmax && $(completions --category activ) == activation ]]
# The values that it lists itself must be real.
for option in --suite --dtype --output-format --check --cache --profiler; do
  for value in $(completions run "$option" ''); do
    quietly "$program" run "$option" "$value" --dry-run 'relu(data=8)'
  done
done
