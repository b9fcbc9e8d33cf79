"""The bridge, with kernels that the real TVM compiles."""

import os
import pathlib
import subprocess
import sys

import numpy as np
import pytest
import tvm
import tvm_ffi
from tvm import te

import opperf
from opperf import OpperfError, nd, packed
from opperf._program import library_path

ROOT = pathlib.Path(__file__).parents[2]


@pytest.fixture(scope="module")
def axpy():
    """c = 2a + b, on TVM's own threads."""
    n = te.var("n")
    a, b = te.placeholder((n,), name="a"), te.placeholder((n,), name="b")
    c = te.compute((n,), lambda i: 2 * a[i] + b[i], name="c")
    schedule = tvm.s_tir.Schedule(te.create_prim_func([a, b, c]))
    schedule.parallel(schedule.get_loops("c")[0])
    return tvm.compile(schedule.mod, target="llvm")


@pytest.fixture(scope="module")
def axpy_file(axpy, tmp_path_factory):
    path = tmp_path_factory.mktemp("tvm") / "axpy.so"
    axpy.export_library(str(path))
    return path


@pytest.mark.parametrize("form", ["compiled", "function", "file", "python"])
def test_random_programs_with_tvm_kernels_equal_their_serial_result(form, axpy, axpy_file):
    forms = {
        "compiled": lambda: axpy,
        "function": lambda: axpy.jit()["main"],
        "file": lambda: packed.load_module(axpy_file),
        "python": lambda: lambda *arrays: axpy(*map(tvm_ffi.from_dlpack, arrays)),
    }
    kernel = opperf.to_async(forms[form](), const_loc=[0, 1])
    rng = np.random.default_rng(1)
    serial = rng.integers(0, 100, (5, 4099)).astype("float32")
    arrays = [nd.array(row) for row in serial]
    for _ in range(400):
        a, b, c = rng.integers(0, 5, 3)
        if rng.random() < 0.5:
            kernel(arrays[a], arrays[b], arrays[c])
            serial[c] = 2 * serial[a] + serial[b]
        else:
            nd.elemwise_add(arrays[a], arrays[b] + 1, out=arrays[c])
            serial[c] = serial[a] + serial[b] + 1
        arrays[c] %= 1009
        serial[c] %= 1009
    np.testing.assert_array_equal([array.asnumpy() for array in arrays], serial)


def test_tvms_errors_come_back(axpy, axpy_file):
    x, y = nd.ones(4), nd.ones(5)
    with pytest.raises(ValueError, match="shape"):
        packed.load_module(axpy_file)(x, x, y)
    opperf.to_async(axpy, [0, 1])(x.astype("int32"), x, y)
    with pytest.raises(OpperfError, match="float32"):
        y.wait_to_read()


def adopted(function):
    return packed.convert(lambda same: same)(function)


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        7,
        0.5,
        "short",
        "a much longer string",
        b"\0b",
        np.dtype("int8"),
        [1, ["x"]],
        {"a": 1, "b": [2]},
    ],
)
def test_values_cross_to_tvm_and_back(value):
    assert adopted(tvm_ffi.convert(lambda same: same))(value) == value


def test_callbacks_and_their_errors_cross_tvm():
    apply = adopted(tvm_ffi.convert(lambda function, value: function(value)))
    assert apply(lambda x: x + 1, nd.ones(2)).asnumpy().tolist() == [2, 2]

    def ours(_):
        raise IndexError("from the far side")

    with pytest.raises(IndexError, match="from the far side") as caught:
        apply(ours, 1)
    assert "ours" in caught.value.traceback


def test_a_program_without_python_loads_a_tvm_library(axpy_file):
    folders = ":".join(opperf._tvm.library_folders())
    environment = {**os.environ, "OPPERF_TVM_PATH": folders, "OPPERF_TVM_MODULE": str(axpy_file)}
    program = library_path().parents[1] / "tests" / "runtime_tests"
    printed = subprocess.check_output([program, "--gtest_filter=Tvm.*"], env=environment, text=True)
    assert "PASSED  ] 2 tests" in printed


def test_the_example_runs():
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    example = ROOT / "examples/tvm_bridge.py"
    assert (
        subprocess.check_output([sys.executable, example], env=environment) == b"[104. 110. 118.]\n"
    )
