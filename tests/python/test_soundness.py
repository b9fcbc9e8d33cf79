"""A sound kernel is not wrong, and a planted fault is. docs/checking.md draws the line."""

import json
import pathlib
import subprocess
import sys
import textwrap

import pytest
from side_runs import opperf

HEAD = """
import math
import numpy as np

def bfloat16(x):
    return ((x.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)

def spoilt(y):
    y[len(y) // 2 + 1] *= 1.01
    return y

def exact_gelu(x):
    return (x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2).astype(x.dtype)

def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)
"""


@pytest.fixture
def side(tmp_path):
    def write(source, name="kernels"):
        (tmp_path / f"{name}.py").write_text(HEAD + textwrap.dedent(source))
        return f"{tmp_path}/{name}.py:f:{sys.executable}"

    return write


def outcome(*arguments):
    done = opperf(*arguments, "-f", "json")
    assert done.returncode != 2, done.stderr
    return done.returncode, json.loads(done.stdout)


def forward(side, case):
    return outcome(case, "--provider", side, "-r", 1)[1]["results"][0]["forward"]


DOT = "dot(lhs=1024x1024,rhs=1024x1024)"


@pytest.mark.parametrize(
    ("case", "source"),
    [
        (DOT, "f = lambda a, b: a[:, 1:] @ b[1:]"),
        ("sum(data=2048x2048)", "f = lambda x: x.ravel()[8:].sum()"),
        (DOT, "f = lambda a, b: spoilt(a @ b)"),
        ("softmax(data=4096x2560)", "f = lambda x: spoilt(softmax(x))"),
        (DOT, "f = lambda a, b: bfloat16(a) @ bfloat16(b)"),
        ("softmax(data=64x512)", "f = lambda x: bfloat16(softmax(x))"),
        ("exp(data=64x64)", "f = lambda x: np.exp(x).astype(np.float16).astype(np.float32)"),
        ("gelu(input=64x64)", "f = lambda x: x / (1 + np.exp(-1.702 * x))"),
        ("gelu(input=64x64)/float16", "f = lambda x: x / (1 + np.exp(-1.702 * x))"),
    ],
)
def test_a_planted_fault_is_wrong(side, case, source):
    result = forward(side(source), case)
    assert result["status"] == "wrong" and "but the reference is" in result["reason"]


def test_one_wrong_row_of_a_large_convolution_is_found(tmp_path):
    source = """
        #include <opperf/plugin.h>
        int opperf_Convolution(void* self, const OpperfValue* args, int32_t count) {
          const int code = opperf_builtin(self, args, count);
          const DLTensor* y = opperf_named(self, args, "output");
          ((float*)y->data)[opperf_size(y) / y->shape[0] * 17] += 1;
          return code;
        }"""
    include = pathlib.Path(__file__).parents[2] / "include"
    compiler = ["cc", "-shared", "-fPIC", "-I", include, "-xc", "-", "-o", tmp_path / "row.so"]
    subprocess.run(compiler, input=source, text=True, check=True)
    case = "Convolution(data=32x64x56x56,kernel=(3,3),num_filter=64)"
    assert forward(tmp_path / "row.so", case)["reason"].startswith("output[17,0,0,0] is")


@pytest.mark.parametrize(
    ("case", "source"),
    [
        (DOT, "f = lambda a, b: a @ b"),
        ("sum(data=64x8192,axis=1)", "f = lambda x: x.cumsum(1)[:, -1]"),
        ("gelu(input=64x64)", "f = exact_gelu"),
        ("softmax(data=64x512)/float16", "f = softmax"),
    ],
)
def test_a_sound_kernel_is_timed_and_its_error_is_shown(side, case, source):
    result = forward(side(source), case)
    assert result["check"] == "passed", result["reason"]
    assert 0 < result["error_eps"] < 512 and result["median_ns"] > 0


def test_a_gate_fails_a_candidate_that_is_much_less_accurate(side):
    sides = ["--baseline", side("f = np.exp", "fine")]
    sides += ["--candidate", side("f = lambda x: np.exp(x) * np.float32(1 + 3e-5)")]
    code, gate = outcome("gate", "exp(data=64x64)", *sides, "--threshold", 10000)
    assert code == 3 and "much less accurate" in gate["comparisons"][0]["objection"]
    assert gate["results"][1]["forward"]["less_accurate"]


def test_another_convention_is_named_and_is_no_fault(side):
    code, run = outcome(
        "verify", "relu(data=64x64)", "--provider", side("f = lambda x: np.fmax(x, 0)")
    )
    assert code == 0 and set(run["results"][0]["forward"]["conventions"]) == {"NaN"}


def test_any_share_of_a_tie_is_right(side):
    source = """
        def f(x): return x.max(1)
        def f_backward(grad, x, y):
            ties = (x == y[:, None]).astype(x.dtype)
            return grad[:, None] * ties / ties.sum(1, keepdims=True)
    """
    code, run = outcome("max(data=512x4096,axis=1)/float16", "--provider", side(source), "-r", 1)
    assert code == 0 and set(run["results"][0]["backward"]["conventions"]) == {"ties"}


def test_a_gradient_of_attention_may_inherit_the_rounding_of_its_output():
    """Large inputs put a weight near 1, where the true gradient is far below that rounding."""
    case = "varlen_attn(query=7x2x8,key=12x1x8,cu_seq_q=3,window_size=(2,1))/float16"
    for seed in range(3):
        assert opperf("verify", case, "--seed", seed).returncode == 0
