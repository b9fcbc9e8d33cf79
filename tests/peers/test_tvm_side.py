"""`tvm:LIBRARY` as a side, with libraries that the real TVM compiles."""

import json
import os
import subprocess

import pytest
import tvm
from tvm import te

import opperf
from opperf._program import library_path


def kernel(shape, inputs, formula, name):
    """An elementwise function on TVM's own threads."""
    tensors = [te.placeholder(shape, name=f"in{i}") for i in range(inputs)]
    out = te.compute(shape, lambda i, j: formula(*(t[i, j] for t in tensors)), name="out")
    schedule = tvm.s_tir.Schedule(te.create_prim_func([*tensors, out]))
    schedule.parallel(schedule.get_loops("out")[0])
    return schedule.mod["main"].with_attr("global_symbol", name)


def export(folder, **functions):
    path = folder / "kernels.so"
    module = tvm.IRModule({name: kernel(*parts, name) for name, parts in functions.items()})
    tvm.compile(module, target="llvm").export_library(str(path))
    return f"tvm:{path}"


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    shape = (te.var("m"), te.var("n"))
    return export(
        tmp_path_factory.mktemp("named"),
        square=(shape, 1, lambda x: x * x),
        square_backward=(shape, 3, lambda dy, x, y: 2 * x * dy),
        add=(shape, 2, lambda a, b: a + b),
    )


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    return export(tmp_path_factory.mktemp("fixed"), main=((8, 16), 1, lambda x: x * x))


def run(side, *arguments, folders=None):
    folders = ":".join(opperf._tvm.library_folders()) if folders is None else folders
    program = library_path().parents[1] / "bin" / "opperf"
    return subprocess.run(
        [program, *arguments, "--provider", side, "-r", "6", "-f", "json"],
        env={**os.environ, "OPPERF_TVM_PATH": folders},
        capture_output=True,
        text=True,
        check=False,
    )


def results(side, *arguments):
    return json.loads(run(side, *arguments).stdout)["results"]


def test_functions_are_the_operators_that_they_are_named_after(named):
    square, add = results(named, "square(data=9x70)", "add(lhs=9x70,rhs=9x70)")
    assert [square[p]["check"] for p in ("forward", "backward")] == ["passed", "passed"]
    assert square["forward"]["impl"] == "tvm"
    assert add["forward"]["check"] == "passed"
    assert add["backward"]["reason"] == "the library has no __tvm_ffi_add_backward"
    listed = run(named, "--dry-run").stdout.splitlines()
    assert {line.split("(")[0] for line in listed} == {"square", add["op"]}


def test_a_lone_function_needs_a_name_and_is_checked_as_that_operator(fixed):
    unnamed = run(fixed)
    assert unnamed.returncode == 2
    assert "name one" in unnamed.stderr
    right, wrong = results(fixed, "square", "exp", "--set", "data=8x16")
    assert right["forward"]["check"] == "passed"
    assert wrong["forward"]["status"] == "wrong"


@pytest.mark.parametrize("case", ["data=8x17)", "data=128)", "data=8x16)/float64"])
def test_a_case_that_a_fixed_kernel_refuses_is_unsupported(fixed, case):
    forward = results(fixed, f"square({case}")[0]["forward"]
    assert forward["status"] == "unsupported"
    assert "refuses the case" in forward["reason"]
    assert "in0" in forward["reason"]


def test_without_tvms_runtime_the_error_says_how_to_find_it(fixed):
    outcome = run(fixed, "square", folders="")
    assert outcome.returncode == 2
    assert "OPPERF_TVM_PATH" in outcome.stderr
