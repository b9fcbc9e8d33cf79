"""The side FILE.py:FUNCTION, and what all Python sides share, on NumPy alone."""

import json
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from side_runs import EXAMPLES, opperf, refusal, run, statuses


@pytest.fixture
def side(tmp_path):
    def write(function, source):
        path = tmp_path / "kernels.py"
        path.write_text("import numpy as np\n" + textwrap.dedent(source))
        return f"{path}:{function}:{sys.executable}"

    return write


def only(*arguments, **variables):
    [result] = run(*arguments, **variables)["results"]
    return result


@pytest.mark.parametrize("name", ["softmax", "relu"])
def test_the_example_runs_as_the_operator_of_its_name(name):
    stored = run(f"{EXAMPLES}/numpy_kernels.py:{name}:{sys.executable}")
    [result], [record] = stored["results"], stored["sides"]
    assert result["op"] == name and statuses(result) == ("ok", "ok")
    assert result["forward"]["check"] == result["backward"]["check"] == "passed"
    assert record["libraries"]["numpy"] == np.__version__ and record["call_overhead_ns"] > 0


def test_the_interpreter_defaults_to_python3_on_the_path():
    result = only(f"{EXAMPLES}/numpy_kernels.py:relu", PATH=os.path.dirname(sys.executable))
    assert statuses(result) == ("ok", "ok")


def test_another_name_needs_an_operator(side):
    kernel = side("mine", "def mine(x): return np.exp(np.from_dlpack(x))")
    assert "name one" in refusal("--provider", kernel)
    result = only(kernel, "exp")
    assert statuses(result) == ("ok", "unsupported")
    assert "mine_backward" in result["backward"]["reason"]


def test_a_function_named_after_one_operator_is_no_other(side):
    assert statuses(only(side("exp", "exp = np.exp"), "log"))[0] == "unsupported"


def test_parameters_arrive_typed_and_with_their_defaults(side):
    source = """
        def sum(data, **params):
            assert params == {"axis": (0,), "keepdims": False, "exclude": False}, params
            return data.sum(params["axis"], np.float64).astype(data.dtype)
    """
    assert statuses(only(side("sum", source)))[0] == "ok"


def test_hidden_outputs_may_be_left_out(side):
    source = """
        def LayerNorm(x, gamma, beta, output, eps):
            x = x.astype(float)
            x -= x.mean(-1, keepdims=True)
            output[...] = x / np.sqrt(x.var(-1, keepdims=True) + eps) * gamma + beta
    """
    assert only(side("LayerNorm", source))["forward"]["check"] == "passed"


def test_gradients_may_be_returned_for_every_input(side):
    source = """
        def where(condition, x, y): return np.where(condition, x, y)
        def where_backward(grad, condition, x, y, output):
            return 0 * condition, np.where(condition, grad, 0), np.where(condition, 0, grad)
    """
    assert statuses(only(side("where", source))) == ("ok", "ok")


@pytest.mark.parametrize(
    "source, status, words",
    [
        ("def relu(x): return np.abs(x)", "wrong", "the reference is 0"),
        ("def relu(x, out): pass", "wrong", "never written"),
        ("def relu(x): return np.maximum(x, 0, out=x)", "wrong", "changed data"),
        ("def relu(x): pass", "wrong", "returned 0 tensors"),
        ("def relu(x): return 3", "wrong", "no DLPack tensor"),
        ("def relu(x): return x.astype(float)", "wrong", "float64 (256, 256), and not float32"),
        ("def relu(x): return x[0]", "wrong", "(256,), and not"),
        ("def relu(a, b, c): pass", "error", "passes 1 arguments, or 2"),
        ("def relu(x): return 1 / 0", "error", "division by zero (kernels.py, line 2)"),
        ("def relu(x): raise SystemExit(4)", "error", "SystemExit"),
        ("def relu(x): raise NotImplementedError('too wide')", "unsupported", "too wide"),
        ("def relu(x): return np.empty(2**60, 'uint8')", "skipped", "MemoryError"),
        ("import os\ndef relu(x): os.abort()", "crashed", "signal 6"),
    ],
)
def test_a_faulty_function_gets_a_status_and_no_time(side, source, status, words):
    forward = only(side("relu", source))["forward"]
    assert forward["status"] == status and words in forward["reason"]
    assert forward.get("median_ns") is None


def test_views_are_copied_in_every_timed_call(side, tmp_path):
    source = f"""
        log = open({str(tmp_path / "log")!r}, "a", buffering=1)
        class Lazy(np.ndarray):
            def __array_finalize__(self, source):
                if isinstance(source, Lazy): log.write("copy\\n")
        def transpose(x):
            log.write("call\\n")
            return x.T.view(Lazy)
    """
    assert statuses(only(side("transpose", source)))[0] == "ok"
    lines = (tmp_path / "log").read_text().split()
    assert lines.count("copy") == lines.count("call") > 3


def test_foreign_tensors_are_converted_once_and_waited_for(side, tmp_path):
    source = f"""
        log = open({str(tmp_path / "log")!r}, "a", buffering=1)
        class Foreign:
            def __init__(self, array): self.array = array
            def __dlpack__(self, **options): return self.array.__dlpack__(**options)
            def __dlpack_device__(self): return self.array.__dlpack_device__()
            def block_until_ready(self): log.write("wait\\n")
        def from_dlpack(x):
            log.write("convert\\n")
            return Foreign(np.from_dlpack(x))
        def negative(x):
            log.write("call\\n")
            return Foreign(-x.array)
    """
    assert statuses(only(side("negative", source)))[0] == "ok"
    lines = (tmp_path / "log").read_text().split()
    assert lines.count("wait") == lines.count("call") > 3
    assert lines.count("convert") <= 2  # once for each set of tensors


def test_the_process_is_the_peers_own(side, tmp_path):
    (tmp_path / "neighbour.py").write_text("")
    source = """
        import gc, importlib.util, os, neighbour
        def identity(x):
            maps = open("/proc/self/maps").read()
            assert "libopperf_worker.so" in maps and "libopperf.so" not in maps
            assert not any(map(importlib.util.find_spec, ["case", "process", "provider"]))
            assert not gc.isenabled() and x.ctypes.data % 64 == 0
            assert os.environ["OPENBLAS_NUM_THREADS"] == os.environ["OMP_NUM_THREADS"] == "3"
            return x
    """
    forward = only(side("identity", source), "--threads", 3, OPENBLAS_NUM_THREADS="1")["forward"]
    assert forward["status"] == "ok", forward["reason"]


def test_large_results_reuse_their_pages(side):
    source = """
        calls = 0
        def negative(x):
            global calls
            calls += 1
            result = np.empty_like(x)
            # glibc would map a block of this size afresh, and so zero it.
            assert calls < 3 or result[1000, 1000] != 0
            return np.negative(x, out=result)
    """
    arguments = ["--set", "data=3000x3000", "--check", "off"]
    assert statuses(only(side("negative", source), *arguments))[0] == "ok"


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two CPUs")
def test_threads_do_not_keep_the_one_cpu_of_a_pinned_main_thread(side, tmp_path):
    source = f"""
        import os, threading
        cpus = {os.sched_getaffinity(0)}  # importing NumPy may have pinned this thread already
        os.sched_setaffinity(0, [min(cpus)])  # as an OpenMP runtime does
        pool = threading.Thread(target=threading.Event().wait, daemon=True)
        pool.start()
        def identity(x):
            is_free = os.sched_getaffinity(pool.native_id) == cpus
            open({str(tmp_path / "free")!r}, "w").write(str(is_free))
            return x
    """
    assert statuses(only(side("identity", source), "--cache", "cold"))[0] == "ok"
    assert (tmp_path / "free").read_text() == "True"


def test_a_gate_takes_turns_with_a_function():
    kernel = f"{EXAMPLES}/numpy_kernels.py:relu:{sys.executable}"
    sides = ["--baseline", "native", "--candidate", kernel, "--threads", 1]
    lenient = ["--threshold", 1000, "--on-inconclusive", "warn"]
    done = opperf("gate", *sides, *lenient, "--suite", "smoke", "-f", "json")
    comparisons = json.loads(done.stdout)["comparisons"]
    assert {each["pass"] for each in comparisons if each["ratio"] > 0} == {"forward", "backward"}


@pytest.mark.parametrize(
    "name, words",
    [
        ("torch:/no/such/python", "cannot run the interpreter /no/such/python"),
        ("mxnet:no-such-python", "no no-such-python on PATH"),
        ("torch:/", "is not a file"),
        ("torch:", "interpreter after the colon is missing"),
        ("absent.py:relu", "cannot read absent.py"),
        (f"{EXAMPLES}/numpy_kernels.py:/", "is not a file"),
        (f"{EXAMPLES}/numpy_kernels.py:rleu:{sys.executable}", "no function rleu; it has softmax"),
    ],
)
def test_a_side_that_cannot_start_is_refused(name, words):
    assert words in refusal("--provider", name, "relu")


def test_a_missing_package_is_named(side, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    for name, package in {"torch": "torch", f"{EXAMPLES}/numpy_kernels.py:relu": "numpy"}.items():
        message = refusal("--provider", f"{name}:{tmp_path}/bare/bin/python", "relu")
        assert f"has no package {package}" in message
    message = refusal("--provider", side("relu", "import absent"))
    assert "No module named 'absent' (kernels.py, line 2)" in message


def test_the_variable_overrides_where_the_code_is(tmp_path):
    message = refusal("--provider", f"torch:{sys.executable}", OPPERF_PYTHON_DIR=str(tmp_path))
    assert "holds no opperf_peer" in message
