"""The sides onnxruntime and jax, through the program."""

import json
import os
import pathlib
import subprocess

import pytest
from side_runs import opperf, statuses

SIDES = ("onnxruntime", "jax")
ATTENTION = "scaled_dot_product_attention"
# The operators of the suites llm, bert and resnet18, on small shapes.
MODELS = [
    "Activation(data=2x3x5x5,act_type=relu)",
    "BatchNorm(data=2x3x5x5,eps=1e-05,fix_gamma=false)",
    "Convolution(data=1x3x9x9,kernel=(3,3),stride=(2,2),pad=(1,1),num_filter=4,no_bias=true)",
    "Dropout(data=100x200,p=0.1)",
    "Embedding(data=2x9,input_dim=30,output_dim=8)",
    "FullyConnected(data=2x5x8,num_hidden=6,flatten=false)",
    "FullyConnected(data=1x8x1x1,num_hidden=6)",
    "LayerNorm(data=2x5x16,eps=1e-12)",
    "Pooling(data=1x3x9x9,kernel=(3,3),pool_type=max,stride=(2,2),pad=(1,1))",
    "Pooling(data=1x3x7x7,pool_type=avg,global_pool=true)",
    "SequenceMask(data=3x6x4,use_sequence_length=true,axis=1)",
    "_arange(start=12)",
    "_contrib_div_sqrt_dim(data=3x5x8)",
    "_div_scalar(data=5x8,scalar=1.4142135623730951)",
    "_mul_scalar(data=5x8,scalar=-1e+18)",
    "_plus_scalar(data=5x8,scalar=1)",
    "batch_dot(lhs=3x5x8,rhs=3x6x8,transpose_b=true)",
    "broadcast_add(lhs=5x8,rhs=1x8)",
    "broadcast_axis(data=2x1x8,axis=1,size=5)",
    "broadcast_lesser(lhs=1x30,rhs=1x1)",
    "elemwise_add(lhs=5x8,rhs=5x8)",
    "elemwise_mul(lhs=5x8,rhs=5x8)",
    "erf(data=5x8)",
    "expand_dims(data=5x8,axis=1)",
    "gelu(input=5x8,approximate=tanh)",
    "ones_like(data=5x8)",
    "reshape(data=2x3x8,shape=(0,0,2,-1))",
    "rms_norm(input=5x16)",
    "rope(input=1x2x5x8,interleaved=false)",
    f"{ATTENTION}(query=1x4x5x8,key=1x2x5x8,is_causal=true,enable_gqa=true)",
    "silu(input=5x8)",
    "softmax(data=3x5x8,axis=-1)",
    "swiglu(gate=5x8)",
    "transpose(data=2x3x4x5,axes=(0,2,1,3))",
    "where(condition=5x8,x=5x8,y=5x8)",
]
VARIANTS = [
    "BatchNorm(data=4x5x3,axis=-1)",
    "BatchNorm(data=4x3,use_global_stats=true,fix_gamma=false)",
    "Pooling(data=1x3x10x10,kernel=(3,3),stride=(2,2),pad=(1,1),pool_type=avg,"
    "pooling_convention=full)",
    "dot(lhs=3x4x5,rhs=6x3,transpose_a=true,transpose_b=true)",
    "rope(input=5x8,cos=5x2,sin=5x2,interleaved=true)",
    # Some of these queries see no key.
    f"{ATTENTION}(query=2x2x19x8,key=2x2x2x8,attn_mask=19x2,use_attn_mask=true)",
    "sum(data=4x5x6,axis=1,exclude=true,keepdims=true)",
    "FullyConnected(data=30x4x5,num_hidden=7)/float16",
    "LayerNorm(data=40x16)/bfloat16",
    "softmax(data=8x30,temperature=2,axis=0)/float64",
]
REFUSALS = {
    "sort(data=5x8)": "does not map sort",
    "dot(lhs=20x30:csr@0.2,rhs=30x8)": "sparse",
    "Pooling(data=1x2x6x6,kernel=(2,2),pool_type=lp,p_value=2)": "lp",
    "softmax(data=5x8,use_length=true)": "lengths",
    "sum(data=5x8)/int32": "int32",
}
ONNX_REFUSALS = {
    "tanh(data=5x8)/bfloat16": "bfloat16",
    "gelu(input=5x8,approximate=tanh)/float64": "float64",
    "LayerNorm(data=5x8)/float64": "rounds epsilon",
}


@pytest.fixture(scope="module")
def python():
    path = os.environ.get("OPPERF_TORCH_PYTHON", "")
    if not os.path.exists(path):
        pytest.skip("OPPERF_TORCH_PYTHON names no file; tools/peers sets it up")
    return path


@pytest.fixture(scope="module", params=SIDES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def run_cases(name, python, tmp_path_factory):
    def run_cases(cases):
        suite = tmp_path_factory.mktemp("suite") / "cases.json"
        suite.write_text(json.dumps({"cases": list(cases)}))
        side = f"{name}:{python}"
        done = opperf("--provider", side, "--suite", suite, "-r", 1, "-w", 0, "-f", "json")
        assert done.returncode in (0, 3), done.stderr
        stored = json.loads(done.stdout)
        assert len(stored["results"]) == len(cases)
        return stored

    return run_cases


@pytest.fixture(scope="module")
def stored(run_cases):
    return run_cases(MODELS + VARIANTS)


def op_of(case):
    return case.partition("(")[0]


def printed_by(python, script, **variables):
    package = pathlib.Path(__file__).parents[2] / "python"
    command = [python, "-c", script]
    return subprocess.check_output(command, cwd=package, text=True, env=os.environ | variables)


@pytest.mark.parametrize("suite", ["llm", "bert", "resnet18"])
def test_the_small_cases_have_every_operator_of_the_models(suite):
    lines = opperf("--suite", suite, "--skip-prefix", "", "--dry-run").stdout.splitlines()
    operators = {op_of(line.strip()) for line in lines if ")/" in line}
    assert operators and operators <= set(map(op_of, MODELS))


def test_every_operator_of_the_models_has_a_checked_time(name, stored):
    for result in stored["results"]:
        timed = [result["forward"]]
        if result["op"] == "_arange":
            assert statuses(result)[1] == "not_differentiable"
        elif name == "onnxruntime":
            assert result["backward"]["reason"] == "ONNX Runtime has no backward passes"
        elif result["op"] == "broadcast_lesser":
            assert result["backward"]["reason"] == "in JAX bool has no gradient"
        else:
            timed.append(result["backward"])
        for each in timed:
            assert (each["status"], each["check"]) == ("ok", "passed"), (result["id"], each)
            assert each["median_ns"] > 0 and each["impl"] == name
            assert 0 < each["compile_ns"] < each["first_call_ns"], result["id"]


def test_versions_and_overhead_are_recorded(name, stored):
    [record] = stored["sides"]
    libraries = {name, "onnx" if name == "onnxruntime" else "jaxlib", "python", "numpy"}
    assert all(record["libraries"][library][0].isdigit() for library in libraries)
    assert record["call_overhead_ns"] > 0


def test_a_refusal_names_its_cause(name, run_cases):
    causes = REFUSALS | (ONNX_REFUSALS if name == "onnxruntime" else {})
    for result in run_cases(causes)["results"]:
        [cause] = [cause for case, cause in causes.items() if op_of(case) == result["op"]]
        assert statuses(result)[0] == "unsupported" and cause in result["forward"]["reason"]


def test_a_case_is_compiled_once_runs_on_its_threads_and_needs_the_cpu(name, python):
    script = f"""if True:
        import os
        import numpy as np
        from opperf_peer.case import Case, Group, Slot
        from opperf_peer.{name.removesuffix("runtime")}_side.side import open_provider

        def case(size, ctx="cpu(0)"):
            slot = Slot("data", (size,), "float32", 4 * size, 0, False, "default", (), False)._asdict()
            spec = dict(op="identity", is_random=False, params=[], all_params=[], ctx=ctx)
            spec |= dict(aliases=[], problem="", quantity="values", weights_seed=0)
            return Case(dict(spec, slots=[[slot], [slot], [], []]))

        def compiles(size):
            workload = provider.prepare(case(size))
            workload.load(Group.INPUTS, workload.case.inputs[0], np.ones(size, "float32").data)
            workload.evaluate(False)
            [data], [output] = workload.group(Group.INPUTS), workload.group(Group.OUTPUTS)
            assert not np.shares_memory(data, output) and (data == output).all()
            return workload.compile_ns > 0

        provider = open_provider()
        assert [compiles(size) for size in (4, 4, 4, 5)] == [True, False, False, True]
        try:
            provider.prepare(case(4, "gpu(0)"))
        except NotImplementedError as error:
            print(error)
        print(len(os.listdir("/proc/self/task")))
    """
    few, more = (
        printed_by(python, script, OMP_NUM_THREADS=count, OPENBLAS_NUM_THREADS="1").splitlines()
        for count in "13"
    )
    assert few[0] == f"the side {name} runs on the CPU only"
    assert int(few[1]) + 2 <= int(more[1])
