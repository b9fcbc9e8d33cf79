"""The side `mxnet`. Our operators have its names and parameters, so it needs no table."""

import ctypes
import functools
import os
from typing import Any

import numpy as np

from . import process
from .case import Case, Group, Slot
from .provider import (
    Bound,
    Function,
    Provider,
    Unsupported,
    Workload,
    Wrong,
    listed,
    overhead_ns,
    reason_of,
    require,
)

# The threaded engine would run the kernels on a thread that shares the CPUs with Python's, and add
# two wake-ups to every batch.
_ENGINE = os.environ.setdefault("MXNET_ENGINE_TYPE", "NaiveEngine")
# With fewer than four CPUs, the tuning would keep elementwise operators on one thread.
os.environ.setdefault("MXNET_USE_OPERATOR_TUNING", "0")

import mxnet as mx  # noqa: E402

_RENAMED = {"sample_categorical": "sample_multinomial", "gelu": "LeakyReLU"}
_REFUSED = {
    "Custom": "op_type names an operator of our runtime",
    "mp_lamb_update_phase2": "MXNet does not update the master copy",
}
# Their generated functions cannot pass on the moving statistics, or the dtype's code.
_WITHOUT_FUNCTION = ("BatchNorm_v1", "IdentityAttachKLSparseReg", "_zeros_without_dtype")
# These move their statistics in the backward pass, where ours do so in the forward pass.
_UPDATED_BY_BACKWARD = ("BatchNorm", "BatchNorm_v1", "IdentityAttachKLSparseReg")
_LAZY_UPDATES = ("sgd_update", "sgd_mom_update", "adam_update", "ftrl_update")
_NO_KERNEL = (
    "not implemented",
    "only support",
    "not support",
    "unsupported",
    "unknown type",
    "is not differentiable",
    "cannot differentiate",
)


@functools.cache
def _operators() -> frozenset[str]:
    count, names = ctypes.c_uint(), ctypes.POINTER(ctypes.c_char_p)()
    mx.base.check_call(mx.base._LIB.MXListAllOpNames(ctypes.byref(count), ctypes.byref(names)))
    return frozenset({name.decode() for name in names[: count.value]} | set(_RENAMED))


def _function(name: str) -> Function:
    """The generated function, without the wrappers that some modules put around it."""
    handle = ctypes.c_void_p()
    mx.base.check_call(mx.base._LIB.NNGetOpHandle(name.encode(), ctypes.byref(handle)))
    if name in _WITHOUT_FUNCTION:
        return lambda *inputs, **params: mx.nd._internal._imperative_invoke(
            handle.value, inputs, list(params), list(params.values()), None, False, False
        )
    function: Function = mx.ndarray.register._make_ndarray_function(handle, name, name)
    return function


def _keywords(case: Case) -> dict[str, Any]:
    keywords: dict[str, Any] = dict(case.given_params)
    if case.op == "gelu":
        require(case["approximate"] == "none", "MXNet's gelu has no approximation")
        return {"act_type": "gelu"}
    if case.op == "cumsum" and case["axis"] is not None:
        keywords["axis"] = case["axis"] % len(case.shape)  # its gradient refuses a negative one
    if case.op == "_zeros_without_dtype":
        keywords["dtype"] = mx.nd.ndarray._DTYPE_NP_TO_MX[np.dtype(case.outputs[0].dtype).type]
    if case.op == "scatter_nd":
        reason = "where coordinates repeat, MXNet's threads race; ours lets the last win"
        require(process.thread_count() == 1, reason)
    if case.op == "LeakyReLU":
        require(case["act_type"] != "rrelu", "MXNet's rrelu crashes in training")
    if case.op == "RNN":
        require(case["projection_size"] is None, "MXNet has no projection on the CPU")
        require(not case["use_sequence_length"], "MXNet has no sequence lengths on the CPU")
    return keywords


class _MxnetWorkload(Workload):
    def __init__(self, case: Case) -> None:
        super().__init__(case)
        require(case.gpu is None, "the side mxnet runs on the CPU only")
        require(case.op in _operators(), f"MXNet {mx.__version__} has no {case.op}")
        require(case.op not in _REFUSED, _REFUSED.get(case.op, ""))
        dtypes = {slot.dtype for group in case.slots for slot in group}
        require("bfloat16" not in dtypes, "MXNet has bfloat16 only inside converted models")
        require(not any("float8" in dtype for dtype in dtypes), "MXNet has no float8")
        self.function = functools.partial(
            _function(_RENAMED.get(case.op, case.op)), **_keywords(case)
        )
        self.output_count = 0
        self.unmoved: list[Any] | None = None  # the inputs before a forward pass moved them

    def load(self, group: Group, slot: Slot, memory: memoryview) -> None:
        if group in (Group.OUTPUTS, Group.IN_GRADS):
            self.tensors[group].pop(slot.position, None)
            return
        if group == Group.OUT_GRADS and slot.position >= self.output_count:
            return  # that of a hidden output
        require(slot.bytes, "MXNet's operators take no empty tensors")
        values = np.frombuffer(memory, slot.dtype).reshape(slot.shape or (1,))
        tensor = self.tensors[group].get(slot.position)
        if tensor is None:
            tensor = mx.nd.zeros(values.shape, dtype=slot.dtype, stype=slot.storage)
            self.tensors[group][slot.position] = tensor
        if slot.storage == "default":
            tensor._sync_copyfrom(values)
        else:
            mx.nd.array(values, dtype=slot.dtype).tostype(slot.storage).copyto(tensor)
        mx.nd.waitall()

    def store(self, tensor: Any, slot: Slot, memory: memoryview) -> None:
        values = tensor.asnumpy()
        if values.nbytes != slot.bytes or values.dtype != slot.dtype:
            raise Wrong(
                f"{slot.name} is {values.dtype} {values.shape}, and not {slot.dtype} {slot.shape}"
            )
        np.frombuffer(memory, slot.dtype)[:] = values.reshape(-1)

    def stored_elements(self, tensor: Any) -> int:
        return int((tensor if tensor.stype == "default" else tensor.data).size)

    def memory(self, group: Group, slot: Slot) -> tuple[int, int] | None:
        tensor = self.tensors[group].get(slot.position)
        if tensor is None or group in (Group.OUTPUTS, Group.IN_GRADS):
            return None
        address = ctypes.c_void_p()
        mx.base.check_call(mx.base._LIB.MXNDArrayGetData(tensor.handle, ctypes.byref(address)))
        return address.value or 0, self.stored_elements(tensor) * np.dtype(slot.dtype).itemsize

    def bind(self, backward: bool) -> Bound:
        case, inputs = self.case, self.group(Group.INPUTS)
        if case.op == "fill_element_0index":
            inputs[2] = inputs[2].astype("float32")  # it takes no other indices
        if case.params.get("fix_gamma"):
            inputs[1] = inputs[1].copy()  # it overwrites gamma with ones
        if backward:
            return self._bind_backward(self.unmoved or inputs)
        moves_later = case.op in _UPDATED_BY_BACKWARD
        before = [x.copy() if s.updated and moves_later else x for s, x in zip(case.inputs, inputs)]
        call = functools.partial(self.function, *inputs)
        if "multi_" in case.op and case.op.endswith("_update"):
            # These run only with outputs given.
            outputs = [mx.nd.empty(slot.shape, dtype=slot.dtype) for slot in case.outputs]
            call = functools.partial(call, out=outputs)
        elif case.op in _LAZY_UPDATES and case.is_sparse:
            weight = inputs[0].copy()
            call = functools.partial(self.function, weight, *inputs[1:], out=weight)

        def keep(results: list[Any]) -> None:
            self.keep(Group.OUTPUTS, results)
            self.output_count = len(results)
            if moves_later:
                self.unmoved = before
                heads, variables = self._record(before)
                mx.autograd.backward(heads[:1])
                for slot in case.inputs:
                    if slot.updated:
                        variables[slot.position].copyto(inputs[slot.position])
            mx.nd.waitall()

        self._seed()
        return Bound(_waiting(call), keep)

    def arm(self, backward: bool, runs_forward: bool) -> Function:
        self.unmoved = None
        return super().arm(backward, runs_forward)

    def _seed(self) -> None:
        if self.case.is_random:
            mx.random.seed(self.seed)

    def _record(self, inputs: list[Any]) -> tuple[list[Any], list[Any]]:
        """Runs the forward pass, and leaves the inputs as they are."""
        variables = [
            tensor.copy() if slot.updated else tensor.detach()
            for slot, tensor in zip(self.case.inputs, inputs)
        ]
        for slot in self.case.in_grads:
            gradient = mx.nd.zeros(slot.shape or 1, dtype=slot.dtype, stype=slot.storage)
            mx.autograd.mark_variables(variables[slot.position], gradient)
        self._seed()  # for the mask that the forward pass drew
        with mx.autograd.record(train_mode=True):
            return listed(self.function(*variables)), variables

    def _bind_backward(self, inputs: list[Any]) -> Bound:
        require(self.case.op != "scatter_nd", "MXNet gives a gradient to overwritten values too")
        is_selu = self.case.params.get("act_type") == "selu"
        require(not is_selu, "below 0, MXNet's gradient of selu is not its derivative")
        heads, variables = self.recorded = self.recorded or self._record(inputs)
        if not self.tensors[Group.OUTPUTS]:
            self.keep(Group.OUTPUTS, heads)
        gradients = self.group(Group.OUT_GRADS)
        call = functools.partial(
            mx.autograd.backward, heads[: len(gradients)], gradients, retain_graph=True
        )

        # It also keeps the variables alive, which the graph does not.
        def keep(_: list[Any]) -> None:
            self.keep(Group.IN_GRADS, [variables[s.position].grad for s in self.case.in_grads])

        return Bound(_waiting(call), keep)

    def implementation(self, backward: bool) -> str:
        return "mxnet"

    def explained(self, error: BaseException) -> BaseException:
        """MXNet has one class of error, so its words must tell what it merely lacks."""
        if not isinstance(error, mx.base.MXNetError):
            return error
        last = str(error).split("Stack trace:")[0].strip().split("MXNetError: ")[-1]
        reason = reason_of(Unsupported("MXNet: " + last))
        lacks = any(words in reason.lower() for words in _NO_KERNEL)
        return Unsupported(reason) if lacks else RuntimeError(reason)


def _waiting(call: Function) -> Function:
    if _ENGINE == "NaiveEngine":
        return call  # it returns when it is done
    mx.nd.waitall()
    return lambda: (call(), mx.nd.waitall())[0]


def _libraries() -> dict[str, str]:
    features = mx.runtime.Features()
    found = {"mxnet": mx.__version__, "engine": _ENGINE}
    found["onednn"] = "built in" if features.is_enabled("MKLDNN") else "none"
    for path in process.loaded_libraries("openblas"):
        if os.path.dirname(path) == os.path.dirname(mx.__file__):
            config = ctypes.CDLL(path).openblas_get_config
            config.restype = ctypes.c_char_p
            found["openblas"] = config().decode().removeprefix("OpenBLAS ").split()[0]
    return found


def open_provider() -> Provider:
    mx.autograd.set_training(True)
    return Provider(
        _libraries,
        lambda: sorted(_operators()),
        lambda: overhead_ns(_waiting(functools.partial(mx.nd.relu, mx.nd.ones(1)))),
        _MxnetWorkload,
    )
