"""The sides torch and mxnet, through the program."""

import json
import os
import pathlib
import subprocess
import time

import pytest
from side_runs import PROGRAM, opperf, run, statuses

# The least numbers of operators whose forward and backward passes are right.
COVERAGE = {"torch": (280, 190), "mxnet": (275, 230)}
VARIANTS = [
    "Convolution(data=2x4x9,kernel=3,stride=2,dilate=2,num_filter=6,num_group=2,no_bias=true)",
    "Deconvolution(data=2x4x9,kernel=3,stride=2,pad=1,adj=1,num_filter=4)",
    "Pooling(data=2x3x9,kernel=3,pad=1,pool_type=sum)",
    "Pooling(data=2x3x9x9,kernel=(2,2),stride=(2,2),pooling_convention=full)",
    "BatchNorm(data=4x3x5x5)",
    "LayerNorm(data=4x6x5,axis=1)",
    "RNN(data=5x3x4,state_size=6,num_layers=2,bidirectional=true,mode=gru,state_outputs=true)",
    "slice(data=9x8,begin=(None,1),end=(None,None),step=(-2,3))",
    "sum(data=4x5x6,axis=1,exclude=true,keepdims=true)",
    "cumsum(a=6x7,axis=-1)",
    "dot(lhs=20x30:csr@0.2,rhs=30x8)",
    "Embedding(data=4x5,input_dim=50,output_dim=8,sparse_grad=true)",
]


@pytest.fixture(params=COVERAGE)
def side(request):
    variable = f"OPPERF_{request.param.upper()}_PYTHON"
    if not os.path.exists(os.environ.get(variable, "")):
        pytest.skip(f"{variable} names no file; tools/peers sets it up (MXNet on x86-64 only)")
    return f"{request.param}:{os.environ[variable]}"


def faults(results):
    return {
        result["op"]: result[name]["reason"]
        for result in results
        for name in ("forward", "backward")
        if result[name]["status"] in ("wrong", "error", "crashed", "timeout")
    }


def test_a_sparse_gradient_that_is_a_view_is_summed_in_the_timed_call():
    python = os.environ.get("OPPERF_TORCH_PYTHON", "")
    if not os.path.exists(python):
        pytest.skip("OPPERF_TORCH_PYTHON names no file; tools/peers sets it up")
    script = """if True:
        import torch
        from opperf_peer.torch_tensors import copiers
        weight, head = torch.ones(5, 1, requires_grad=True), torch.ones(3, 1)
        rows = torch.nn.functional.embedding(torch.tensor([4, 1, 4]), weight, sparse=True)
        (lazy,) = torch.autograd.grad(rows, weight, head)
        (step,) = copiers([head], [lazy])
        print(step(lazy).values().tolist(), copiers([head], [step(lazy)]))
    """
    package = pathlib.Path(__file__).parents[2] / "python"
    printed = subprocess.check_output([python, "-c", script], cwd=package, text=True)
    assert printed == "[[1.0], [2.0]] [None]\n"


def test_every_operator_is_right_or_unsupported(side):
    name = side.partition(":")[0]
    stored = run(side, "--skip-prefix", "_backward")
    [record], results = stored["sides"], stored["results"]
    assert {name, "python", "numpy"} <= set(record["libraries"]) and record["call_overhead_ns"] > 0
    for i, least in enumerate(COVERAGE[name]):
        assert len({each["op"] for each in results if statuses(each)[i] == "ok"}) >= least
    assert not faults(results)


@pytest.mark.parametrize("side", ["torch"], indirect=True)
def test_only_real_errors_are_wrong_in_bfloat16(side):
    """docs/providers.md shows each of them."""
    failed = faults(run(side, "--dtype", "bfloat16")["results"])
    assert set(failed) <= {"LayerNorm", "prod", "nanprod", "random_uniform"}, failed


@pytest.mark.parametrize("side", ["torch"], indirect=True)
def test_ties_in_bfloat16_are_another_convention(side):
    cases = [
        "max(data=512x1024,axis=-1)/bfloat16",
        "topk(data=64x1024,k=10,ret_typ=value)/bfloat16",
    ]
    assert all("ties" in each["backward"]["conventions"] for each in run(side, *cases)["results"])


@pytest.mark.parametrize("side", ["torch"], indirect=True)
def test_any_member_of_a_tie_among_many_may_win(side, tmp_path):
    source = "import torch\nf = lambda x: (x.shape[-1] - 1 - x.flip(-1).argmax(-1)).float()\n"
    (tmp_path / "last.py").write_text(source)
    last = f"{tmp_path}/last.py:f:{side.partition(':')[2]}"
    cases = [f"argmax(data=1x{600_000 + i},axis=-1)/bfloat16" for i in range(12)]
    results = run(last, *cases, "--pass", "forward")["results"]
    assert not faults(results)
    assert any("ties" in result["forward"]["conventions"] for result in results)


@pytest.mark.parametrize("side", ["torch"], indirect=True)
def test_a_less_accurate_kernel_passes_a_gate_against_itself(side):
    sides = ["--baseline", side, "--candidate", side, "--threads", 1, "--threshold", 1000]
    done = opperf("gate", "gelu", "--set", "input=256x256", *sides, "-f", "json")
    assert done.returncode == 0, done.stderr
    assert all(each["ratio"] > 0 for each in json.loads(done.stdout)["comparisons"])


@pytest.mark.parametrize("side", ["torch"], indirect=True)
def test_float8_agrees_with_pytorch(side):
    cases = [
        case.replace("F8", dtype)
        for dtype in ("float8_e4m3fn", "float8_e5m2")
        for case in (
            "cast(data=64x64,dtype=F8)",
            "dynamic_quantize(input=16x64,format=F8,group_size=32)",
            "dequantize(input=16x64,out_dtype=float32)/F8",
            "scaled_mm(mat_a=16x64,use_bias=true)/F8",
        )
    ]
    results = run(side, *cases, "--pass", "forward")["results"]
    assert [each["forward"]["check"] for each in results] == ["passed"] * 8


def test_the_ggml_example_is_right_in_bfloat16(tmp_path):
    home = pathlib.Path(os.environ.get("OPPERF_GGML", tmp_path))
    if not (home / "include/ggml.h").exists():
        pytest.skip(
            "OPPERF_GGML names no installation of ggml; tools/peers needs micromamba for it"
        )
    root, library = pathlib.Path(__file__).parents[2], tmp_path / "ggml.so"
    flags = [f"-I{root}/include", f"-I{home}/include", f"-L{home}/lib", f"-Wl,-rpath,{home}/lib"]
    source = [root / "examples/ggml_plugin.cc", "-lggml-cpu", "-lggml-base"]
    subprocess.run(["c++", "-shared", "-fPIC", *flags, *source, "-o", library], check=True)
    cases = [
        "weight_int8pack_mm(input=3x256,weight=64x256)",
        "weight_int4pack_mm(input=1x256,group_size=64)",
    ]
    results = run(str(library), *cases, "--dtype", "bfloat16")["results"]
    assert [each["forward"]["check"] for each in results] == ["passed"] * 2


def test_other_parameters_are_passed_on(side):
    results = run(side, *(case + "/float32" for case in VARIANTS))["results"]
    assert not faults(results)
    assert [statuses(result) for result in results] == [("ok", "ok")] * len(VARIANTS)


def test_other_dtypes_are_right_or_unsupported(side):
    dtypes = [word for name in ("float64", "bfloat16", "int32") for word in ("--dtype", name)]
    results = run(side, "relu", "elemwise_add", "transpose", "dot", *dtypes)["results"]
    assert not faults(results)
    assert all(statuses(each) == ("ok", "ok") for each in results if each["dtype"] == "float64")


def test_a_gate_takes_turns_with_a_framework(side):
    sides = ["--baseline", side, "--candidate", "native", "--threads", 1]
    lenient = ["--threshold", 1000, "--on-inconclusive", "warn"]
    done = opperf("gate", "exp", *sides, *lenient, "--suite", "smoke", "-f", "json")
    comparisons = json.loads(done.stdout)["comparisons"]
    assert {each["pass"] for each in comparisons if each["ratio"] > 0} == {"forward", "backward"}


def ticks_by_thread(harness):
    """The CPU time of each thread of the harness's children."""
    children = pathlib.Path(f"/proc/{harness}/task/{harness}/children").read_text().split()
    ticks = {}
    for child in children:
        for task in pathlib.Path(f"/proc/{child}/task").glob("*"):
            fields = (task / "stat").read_text().rpartition(")")[2].split()
            ticks[int(task.name)] = int(fields[11]) + int(fields[12])
    return ticks


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two CPUs")
@pytest.mark.parametrize("case", ["tanh(data=2048x2048)", "linalg_gemm2(A=768x768,B=768x768)"])
def test_a_framework_works_on_all_of_its_cpus(side, case):
    """Threads sleep while they wait here, so their CPU time is work."""
    cpus = sorted(os.sched_getaffinity(0))[:2]
    command = [PROGRAM, "--provider", side, case + "/float32", "--check", "off", "-r", "1000000"]
    harness = subprocess.Popen(
        [*command, "--threads", "2"],
        env={**os.environ, "OMP_WAIT_POLICY": "passive"},
        preexec_fn=lambda: os.sched_setaffinity(0, cpus),
    )
    busy = []
    try:
        while len(busy) < 2 and harness.poll() is None:
            time.sleep(0.1)
            try:
                ticks = ticks_by_thread(harness.pid)
                busy = [
                    sorted(os.sched_getaffinity(thread)) for thread in ticks if ticks[thread] > 40
                ]
            except OSError:  # the process that described the side has just ended
                continue
    finally:
        harness.terminate()
        harness.wait()
    assert sorted(busy) == [[cpu] for cpu in cpus]
