"""PyTorch's tensors and events, for the side `torch` and for functions that take such tensors."""

import functools
import os
import re
from collections.abc import Iterable
from typing import Any

import torch

from . import process
from .case import Case, Slot
from .provider import Function, require

# The built-in types cannot be patched, as `torch.Tensor` and `torch.cuda.Event` can.
_TENSOR = torch.Tensor.__base__
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_CYCLES_PER_NS = 2


def set_up() -> None:
    # This also keeps MKL from taking fewer threads where they share physical cores.
    torch.set_num_threads(process.thread_count())


def libraries() -> dict[str, str]:
    found = {"torch": str(torch.__version__)}
    config = torch.__config__.show()
    for name, pattern in {
        "mkl": r"Math Kernel Library Version ([\d.]+)",
        "onednn": r"(?:MKL-DNN|oneDNN) v([\d.]+)",
        "simd": r"CPU capability usage: (.+)",
        "blas": r"BLAS_INFO=(\w+)",
        "cuda": r"CUDA Runtime ([\d.]+)",
        "cudnn": r"CuDNN ([\d.]+)",
    }.items():
        if match := re.search(pattern, config):
            found[name] = match[1].lower()
    return found


def device_of(case: Case) -> Any:
    if case.gpu is None:
        return torch.device("cpu")
    require(case.gpu < torch.cuda.device_count(), f"this PyTorch sees no GPU {case.gpu}")
    torch.cuda.set_device(case.gpu)
    # As in our runtime: TF32 only if asked for, and 16-bit products are summed in float32.
    products = torch.backends.cuda.matmul
    products.allow_tf32 = torch.backends.cudnn.allow_tf32 = os.environ.get("OPPERF_TF32") == "1"
    products.allow_fp16_reduced_precision_reduction = False
    products.allow_bf16_reduced_precision_reduction = False
    return torch.device("cuda", case.gpu)


def dtype_of(slot: Slot) -> Any:
    return getattr(torch, slot.dtype)


def new(slot: Slot, device: Any) -> Any:
    if slot.strides:
        return torch.empty_strided(slot.shape, slot.strides, dtype=dtype_of(slot), device=device)
    return torch.empty(slot.shape, dtype=dtype_of(slot), device=device)


def view_of(memory: memoryview, slot: Slot) -> Any:
    if not slot.bytes:
        return new(slot, "cpu")
    return torch.frombuffer(memory, dtype=dtype_of(slot)).view(slot.shape)


def memory_of(tensor: Any) -> tuple[int, int] | None:
    if not tensor.is_cpu or not tensor.is_contiguous():
        return None
    return _TENSOR.data_ptr(tensor), tensor.numel() * tensor.element_size()


def _written_out(tensor: Any) -> Any:
    plain = torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)
    plain.copy_(tensor.detach())
    return plain


def laid_out(strides: list[int], tensor: Any) -> Any:
    """A copy with those strides, or without any a compact one."""
    if not strides:
        return tensor.clone(memory_format=torch.contiguous_format)
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)


def _address(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _in_memory_order(tensor: Any) -> Any:
    return tensor.permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True))


def copiers(
    operands: Iterable[Any], results: list[Any], takes_any_order: bool = False
) -> list[Function | None]:
    """A copy for each result that is not compact, is a view of an operand or another result, or is
    of a subclass, which may compute its values when they are read. A fresh result may follow the
    order of operands that are not compact themselves."""

    def is_dense(value: Any) -> bool:
        return type(value) in _PLAIN and value.layout == torch.strided

    def is_unsummed(value: Any) -> bool:
        """Such as an embedding's sparse gradient, which only points at the output's."""
        is_list = isinstance(value, torch.Tensor) and value.layout == torch.sparse_coo
        return is_list and not value.is_coalesced() and _address(value._values()) in taken

    copy = functools.partial(torch.clone, memory_format=torch.contiguous_format)
    tensors = list(filter(is_dense, operands))
    taken = set(map(_address, tensors))
    is_any_order = takes_any_order or not all(tensor.is_contiguous() for tensor in tensors)
    steps: list[Function | None] = []
    for result in results:
        if isinstance(result, torch.Tensor) and (type(result) not in _PLAIN or result.is_neg()):
            steps.append(_written_out)
            continue
        if is_unsummed(result):
            steps.append(torch.Tensor.coalesce)
            continue
        is_lazy = is_dense(result) and (
            _address(result) in taken
            or not (_in_memory_order(result) if is_any_order else result).is_contiguous()
        )
        steps.append(copy if is_lazy else None)
        if is_dense(result) and not is_lazy:
            taken.add(_address(result))
    return steps


def gradient_call(heads: Any, gradients: Any, leaves: Any) -> Function:
    """`torch.autograd.grad` without its checks in Python.

    A model pays for those once in a step and not for each operator, and they import SymPy.
    """
    return functools.partial(
        torch.autograd.Variable._execution_engine.run_backward,
        tuple(heads),
        tuple(gradients),
        True,  # keeps the graph
        False,  # records no graph of the gradient
        tuple(leaves),
        allow_unreachable=True,
        accumulate_grad=False,
    )


class GpuTimer:
    """What the worker's clock needs of the current GPU."""

    def __init__(self) -> None:
        self._events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
        self._filler: Any = None

    def start(self, hold_ns: float) -> None:
        # This hold cannot be ended early, so it always lasts for its limit.
        if hold_ns > 0:
            torch._C._cuda_sleep(int(hold_ns * _CYCLES_PER_NS))
        torch._C._CudaEventBase.record(self._events[0], torch.cuda.current_stream())

    def stop(self) -> tuple[float, bool]:
        event, (start, end) = torch._C._CudaEventBase, self._events
        event.record(end, torch.cuda.current_stream())
        hold_ended = event.query(start)
        event.synchronize(end)
        return event.elapsed_time(start, end) * 1e6, hold_ended

    def synchronize(self) -> None:
        torch._C._cuda_synchronize()

    def empty_cache(self) -> None:
        """Writing pushes the tensors out of L2, and reading then leaves its lines clean."""
        if self._filler is None:
            floats = (
                torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size // 4
            )
            self._filler = torch.zeros(2, 2 * floats, device="cuda")
        self._filler[0].zero_()
        self._filler[1].sum()


@functools.cache
def gpu_timer(gpu: int | None) -> GpuTimer:
    return GpuTimer()
