import ctypes
import gc
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import opperf
from opperf import OpperfError, nd, packed
from opperf._program import library_path

echo = packed.convert(lambda value: value)


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, -(2**63), 0.1, "", "é\0x", b"\0\xff", np.dtype("float16"), opperf.gpu(3)),
        *([1, ["a", None]], {"k": [1.5], 2: {}}, object()),
    ],
)
def test_values_cross_unchanged(value):
    result = echo(value)
    assert result == value and type(result) is type(value)


def test_arrays_handles_functions_symbols_and_modules_cross():
    x = nd.zeros(2)
    echo([x])[0][:] = 5
    assert x.asnumpy().tolist() == [5, 5]
    assert echo(ctypes.c_void_p(12345)).value == 12345
    assert echo(lambda a, b: a - b)(5, 3) == 2
    assert echo(opperf.sym.var("v")).name == "v"
    module = packed.load_module(library_path().parent / "libscale_module.so")
    echo(module)(x, x, 2.0)
    assert x.asnumpy().tolist() == [10, 10]
    with pytest.raises(OverflowError):
        echo(2**63)


def test_the_global_table():
    packed.register_func("test.double")(lambda v: 2 * v)
    assert packed.get_global_func("test.double")(4) == 8
    assert {"test.double", "WrapAsyncCall", "cached_op.free"} <= set(
        packed.list_global_func_names()
    )
    with pytest.raises(OpperfError, match="already"):
        packed.register_func("test.double")(print)
    packed.remove_global_func("test.double")
    with pytest.raises(OpperfError, match="no global function"):
        packed.get_global_func("test.double")


def test_a_callback_lives_until_its_last_holder_is_gone():
    def callback():
        return 1

    alive = weakref.ref(callback)
    holder = opperf.to_async(callback)
    del callback
    gc.collect()
    assert alive() is not None
    del holder
    assert alive() is None


def test_errors_keep_class_message_and_traceback_through_nested_calls():
    def innermost():
        raise KeyError("lost")

    def middle():
        packed.convert(innermost)()

    with pytest.raises(KeyError, match="lost") as caught:
        packed.convert(middle)()
    assert isinstance(caught.value, OpperfError)
    assert "in innermost" in caught.value.traceback and "in middle" in caught.value.traceback
    with pytest.raises(opperf.UnsupportedError, match="sqrt: does not take bool"):
        packed.convert(nd.sqrt)(nd.zeros(1, dtype="bool"))


def test_a_wrapped_function_returns_at_once_and_keeps_its_place():
    gate = threading.Event()

    def double(source, target):
        assert gate.wait(60) and not source.writable
        np.from_dlpack(target)[:] = 2 * source.asnumpy()

    x, y = nd.array([1, 2]), nd.empty(2)
    assert opperf.to_async(double, [0])(x, y) is None
    x += 10
    z = x + y
    gate.set()
    assert z.asnumpy().tolist() == [13, 16]


def test_an_error_in_a_wrapped_function_is_raised_by_the_wait():
    def broken(target):
        raise ValueError("no luck")

    y = nd.zeros(1)
    opperf.to_async(broken)(y)
    with pytest.raises(ValueError, match="no luck") as caught:
        (y + 1).wait_to_read()
    assert "in broken" in caught.value.traceback
    y[:] = 3
    assert y.asscalar() == 3


def test_waits_that_could_never_end_are_errors():
    y = nd.zeros(1)
    for wait, message in ((nd.waitall, "wait for all"), (y.wait_to_read, "that it holds")):
        y[:] = 0
        opperf.to_async(lambda _, wait=wait: wait())(y)
        with pytest.raises(OpperfError, match=message):
            y.wait_to_read()


def test_an_asynchronous_call_refuses_arrays_that_the_engine_cannot_order():
    with pytest.raises(TypeError, match="nd.from_dlpack"):
        opperf.to_async(print)([np.zeros(1)])


QUEUE = "opperf.to_async(lambda a: (time.sleep(0.2), print('ran')))(opperf.nd.zeros(1))"
FOREVER = (
    "threading.Thread(target=lambda: [f(x) or x.wait_to_read() for _ in iter(int, 1)], daemon=True)"
)


@pytest.mark.parametrize(
    "program",
    [
        f"import opperf; {QUEUE}",
        f"atexit.register(lambda: {QUEUE}); import opperf",
        f"import opperf; {QUEUE}; opperf.nd.waitall(); sys.stdout.flush(); os.fork() and os.wait()",
        f"import opperf; f, x = opperf.to_async(id), opperf.nd.zeros(1); {FOREVER}.start(); {QUEUE}",
    ],
    ids=["queued", "exit handler", "fork", "daemon"],
)
def test_the_interpreter_ends_cleanly_after_queued_work(program):
    program = f"import atexit, os, sys, threading, time; sys.path[:0] = {sys.path!r}; {program}"
    command = [sys.executable, "-W", "ignore", "-c", program]
    finished = subprocess.run(command, capture_output=True, timeout=120)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, b"ran\n", b"")


@pytest.mark.parametrize(
    "name, message", [("absent.so", "cannot read"), (__file__, "does not load")]
)
def test_a_bad_module_is_named(name, message):
    with pytest.raises(OpperfError, match=message):
        packed.load_module(name)
