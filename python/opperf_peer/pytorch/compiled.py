"""The side `torch-compile`: the calls of the table, each compiled for its case."""

import functools

import torch

from .. import compiling
from ..case import Case
from ..provider import Function, Provider, overhead_ns, require
from . import side

# A case is set up many times over, for its sets of operands and its paired turns.
_functions: dict[str, Function] = {}


class _CompiledWorkload(side.TorchWorkload):
    def __init__(self, case: Case) -> None:
        require(not case.is_sparse, "torch.compile has no sparse tensors")
        super().__init__(case)
        key = repr((case.op, case.params, case.inputs, case.gpu))
        if key not in _functions:
            _functions[key] = compiling.compiled(self.call.function)
        self.call = self.call._replace(function=_functions[key], alternatives=())

    def implementation(self, backward: bool) -> str:
        if self.case.gpu is not None:
            return "inductor"
        return "inductor " + (compiling.vector_instructions() or "scalar")


def _call_overhead_ns() -> float:
    return overhead_ns(functools.partial(compiling.compiled(torch.relu), torch.ones(1)))


def open_provider() -> Provider:
    eager = side.open_provider()
    return eager._replace(prepare=_CompiledWorkload, call_overhead_ns=_call_overhead_ns)
