"""The side `torch-compile`: the calls of the table, each compiled for its case."""

from .. import compiling
from ..case import Case
from ..provider import Function, Provider, require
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


def open_provider() -> Provider:
    return side.open_provider()._replace(prepare=_CompiledWorkload)
