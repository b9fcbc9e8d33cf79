"""Problem files in PyTorch, and opperf.bench on its tensors."""

import json
import os
import pathlib
import re
import subprocess

import pytest
from problem_runs import by_side, outcomes, providers, solve, torch_python, write
from side_runs import EXAMPLES, opperf

ROOT = pathlib.Path(__file__).parents[2]


def in_torch(script, folder):
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    done = subprocess.run(
        [torch_python(), "-c", script], env=variables, cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_example_gives_checked_ratios_of_both_passes():
    sizes = ["--set", "B=8", "--set", "D=256", "--dtype", "bfloat16"]
    run = solve(EXAMPLES / "add_norm.py", *sizes, python=torch_python())
    found = [(c["candidate"]["provider"], c["pass"]) for c in run["comparisons"] if c["ratio"]]
    assert found == [(s, p) for s in ("compiled", "fused") for p in ("forward", "backward")]
    assert {r[p]["check"] for r in run["results"] for p in ("forward", "backward")} == {"passed"}
    compiled, eager = (by_side(run)[side]["forward"] for side in ("compiled", "reference"))
    assert compiled["compile_ns"] > 0 and eager["compile_ns"] is None
    assert eager["flops"] >= 4 * 8 * 256


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_verify_finds_a_norm_without_its_epsilon(tmp_path, dtype):
    problem = """
        import torch
        def inputs(): return torch.randn(16, 512), torch.randn(16, 512), torch.randn(512)
        def reference(x, r, w): return torch.nn.functional.rms_norm(x + r, w.shape, w, 1e-6)
        def norm(x, r, w, eps):
            s = x.float() + r.float()
            return (s * (s.square().mean(-1, keepdim=True) + eps).rsqrt() * w).to(x.dtype)
        sides = {"with": lambda *a: norm(*a, 1e-6), "without": lambda *a: norm(*a, 0)}
    """
    path = write(tmp_path / "p.py", problem)
    run = solve(path, "--dtype", dtype, python=torch_python(), command="verify")
    assert outcomes(run) == {"reference": "ok", "with": "ok", "without": "wrong"}


def test_the_readmes_python_runs(tmp_path):
    [script] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    ending = "print(result.to_pandas()[['provider', 'pass', 'check']].to_json(orient='values'))"
    rows = json.loads(in_torch(script + ending, tmp_path).splitlines()[-1])
    assert rows == [[s, p, "passed"] for s in ("eager", "mine") for p in ("forward", "backward")]


def test_autograd_checks_a_backward_pass_that_was_written_by_hand(tmp_path):
    problem = """
        import torch
        def inputs(): return torch.randn(40, 6).T, torch.randn(40).expand(6, 40)
        def reference(x, w): return x.float() * x * w

        def function(factor):
            class Square(torch.autograd.Function):
                @staticmethod
                def forward(ctx, x, w):
                    assert x.stride() == (1, 6) and w.stride() == (0, 1)
                    ctx.save_for_backward(x, w)
                    return x * x * w
                @staticmethod
                def backward(ctx, g):
                    x, w = ctx.saved_tensors
                    return factor * g * x * w, g * x * x
            return Square

        sides = {"right": function(2), "wrong": function(2.001),
                 "forward": lambda x, w: (x * x * w).detach()}
    """
    run = solve(write(tmp_path / "p.py", problem), python=torch_python())
    assert set(outcomes(run).values()) == {"ok"}
    expected = {"reference": "ok", "right": "ok", "wrong": "wrong", "forward": "unsupported"}
    assert outcomes(run, "backward") == expected
    assert not by_side(run)["reference"]["notes"]


def test_a_modules_weights_are_inputs_and_change(tmp_path):
    problem = """
        import torch
        from torch.nn import functional as F

        def inputs(): return torch.randn(5, 16)
        def layers(): return torch.nn.Sequential(torch.nn.Linear(16, 8), torch.nn.LayerNorm(8))
        reference = layers()

        def functional(x, w, b, gamma, beta): return F.layer_norm(F.linear(x, w, b), (8,), gamma, beta)
        def no_affine(x, w, b, gamma, beta): return F.layer_norm(F.linear(x, w, b), (8,))

        class Transposed(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.w, self.b = reference[0].weight.detach().T.clone(), reference[0].bias.detach()
            def forward(self, x): return F.layer_norm(x @ self.w + self.b, (8,))

        sides = {"twin": layers(), "functional": functional, "no_affine": no_affine,
                 "transposed": Transposed()}
    """
    run = solve(write(tmp_path / "p.py", problem), python=torch_python())
    results = by_side(run)
    assert list(results["twin"]["inputs"])[1:3] == ["0.weight", "0.bias"]
    assert {results[side]["backward"]["check"] for side in ("twin", "functional")} == {"passed"}
    assert "other weights" in results["no_affine"]["forward"]["reason"]
    assert results["transposed"]["forward"]["status"] == "ok"
    assert "other weights were not tried" in results["transposed"]["notes"][0]


def test_a_folded_module_and_a_flash_backward_are_right(tmp_path):
    folded = """
        import torch
        from torch.nn.utils import fuse_conv_bn_eval
        def inputs(): return torch.randn(2, 3, 8, 8)
        reference = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4)).eval()
        reference[1].running_var.uniform_(2, 3)
        sides = {"mine": torch.nn.Sequential(fuse_conv_bn_eval(*reference))}
    """
    attention = """
        import torch
        def inputs(): return [torch.randn(2, 4, 64, 64) for _ in "qkv"]
        def reference(q, k, v):
            return (q @ k.mT / 8 + torch.full((64, 64), -torch.inf).triu(1)).softmax(-1) @ v
        def mine(q, k, v):
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        sides = {"mine": mine}
    """
    write(tmp_path / "folded.py", folded)
    write(tmp_path / "attention.py", attention)
    run = solve(tmp_path, "--provider", "mine", python=torch_python())
    assert outcomes(run, key="op") == {"attention": "ok", "folded": "ok"}
    assert outcomes(run, "backward", "op") == {"attention": "ok", "folded": "unsupported"}


@pytest.mark.parametrize(("flops", "copies"), [(0, [False, True]), (1, [False, False])])
def test_a_side_that_skips_a_change_of_layout_pays_for_it(tmp_path, flops, copies):
    problem = f"""
        import torch
        def inputs(): return torch.randn(2, 3, 4, 5)
        def reference(x): return (x * 2 if {flops} else x).contiguous(memory_format=torch.channels_last)

        def watched(name, function):
            def side(x):
                result = function(x)
                def seen(*sizes):
                    open({str(tmp_path)!r} + "/" + name, "w").close()
                    return torch.empty_strided(*sizes)
                result.new_empty_strided = seen
                return result
            return side

        sides = {{"same": watched("same", reference), "plain": watched("plain", lambda x: x * (1 + {flops}))}}
    """
    run = solve(write(tmp_path / "p.py", problem), "--pass", "forward", python=torch_python())
    assert set(outcomes(run).values()) == {"ok"}
    assert [(tmp_path / name).exists() for name in ("same", "plain")] == copies


def test_bench_takes_modules_closures_over_them_and_compiled_functions(tmp_path):
    script = """
import json, torch, opperf
layer = torch.nn.Linear(16, 8)
compiled = torch.compile(lambda x: layer(x), backend="aot_eager")
sides = {"module": layer, "closure": lambda x: x @ layer.weight.T + layer.bias, "compiled": compiled}
rows = opperf.bench(sides, torch.randn(4, 16), dtype=torch.bfloat16, runs=1).rows()
print(json.dumps([[row["check"], row["dtype"], row["compile_ns"] is not None] for row in rows]))
"""
    rows = json.loads(in_torch(script, tmp_path))
    assert [row[:2] for row in rows] == [["passed", "bfloat16"]] * 6
    assert [row[2] for row in rows[::2]] == [False, False, True]


def test_values_come_from_safetensors(tmp_path):
    script = """
import torch, safetensors.torch
tensors = {"a": torch.randn(6, 4).bfloat16(), "layer.weight": torch.randn(3, 4)}
safetensors.torch.save_file(tensors, "m.safetensors")
"""
    in_torch(script, tmp_path)
    file = tmp_path / "m.safetensors"
    problem = """
        import torch
        def inputs(): return torch.randn(2, 4)
        reference = torch.nn.Linear(4, 3)
    """
    values = ["--set", f"weight={file}:layer.weight"]
    run = solve(
        write(tmp_path / "p.py", problem),
        *values,
        "--set",
        f"input={file}:a",
        python=torch_python(),
    )
    done = opperf(
        "FullyConnected", *values, "--set", f"data={file}:a", "--set", "num_hidden=3", "-f", "json"
    )
    for result in run["results"] + json.loads(done.stdout)["results"]:
        assert (
            result["outputs"]["output"]["shape"] == [6, 3]
            and result["backward"]["check"] == "passed"
        )
    assert 'it has no "b"' in opperf("relu", "--set", f"data={file}:b").stderr


@pytest.mark.parametrize("is_scalar", [False, True])
def test_torch_compile_runs_the_table_and_says_if_its_code_is_scalar(tmp_path, is_scalar):
    scalar = {"TORCHINDUCTOR_VEC_ISA_OK": "0", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    done = opperf(
        *("silu", "--set", "input=8x64", "--pass", "forward", "-r", "1", "-f", "json"),
        *providers(f"torch-compile:{torch_python()}"),
        **(scalar if is_scalar else {}),
    )
    [result] = json.loads(done.stdout)["results"]
    assert result["forward"]["check"] == "passed" and result["forward"]["compile_ns"] > 0
    assert any("without vector instructions" in note for note in result["notes"]) == is_scalar


def test_the_compiled_side_gets_an_optimizers_formula_and_its_own_overhead():
    steps = {
        "sgd_mom_update": "momentum=0.9,wd=0.1",
        "nag_mom_update": "momentum=0.9,wd=0.1",
        "adam_update": "wd=0.1",
        "mp_adamw_update": "step=3",
    }
    cases = [f"{name}(weight=8x64,lr=0.1,{more})" for name, more in steps.items()]
    sides = providers(f"torch:{torch_python()}", f"torch-compile:{torch_python()}")
    run = json.loads(opperf(*cases, "-r", "1", "-f", "json", *sides).stdout)
    assert [result["forward"]["check"] for result in run["results"]] == ["passed"] * 8
    eager, compiled = (side["call_overhead_ns"] for side in run["sides"])
    assert compiled > 2 * eager


def test_a_problem_may_have_float8_inputs(tmp_path):
    problem = """
        import torch
        def inputs():
            a, b = (torch.randn(16, 64).to(torch.float8_e4m3fn) for _ in range(2))
            return a, b, torch.rand(1) + 1
        def reference(a, b, scale): return (a.float() @ b.float().T * scale).bfloat16()
        def fused(a, b, scale):
            return torch._scaled_mm(a, b.T, scale, torch.ones(1), out_dtype=torch.bfloat16)
        def coarse(a, b, scale): return reference(a, b, scale).to(a.dtype).bfloat16()
        sides = {"fused": fused, "coarse": coarse}
    """
    run = solve(write(tmp_path / "f8.py", problem), "--pass", "forward", python=torch_python())
    assert outcomes(run) == {"reference": "ok", "fused": "ok", "coarse": "wrong"}
    assert {result["dtype"] for result in run["results"]} == {"float8_e4m3fn"}
