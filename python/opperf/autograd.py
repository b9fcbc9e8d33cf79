"""Recording calls, and sending gradients back through them. The switches belong to the thread."""

import contextlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from ctypes import POINTER, byref, c_bool, c_int, c_uint, c_void_p

from ._library import c_array, c_handles, call, get
from .ndarray import GRAD_REQUESTS, NDArray

Arrays = NDArray | Sequence[NDArray]
Gradients = NDArray | Sequence[NDArray | None] | None


def is_recording() -> bool:
    return bool(get(c_bool, "MXAutogradIsRecording"))


def is_training() -> bool:
    return bool(get(c_bool, "MXAutogradIsTraining"))


def set_recording(recording: bool) -> bool:
    """Returns the earlier setting."""
    return bool(get(c_int, "MXAutogradSetIsRecording", int(recording)))


def set_training(training: bool) -> bool:
    """Returns the earlier setting."""
    return bool(get(c_int, "MXAutogradSetIsTraining", int(training)))


@contextlib.contextmanager
def _mode(recording: bool | None, training: bool) -> Iterator[None]:
    was_recording = set_recording(is_recording() if recording is None else recording)
    was_training = set_training(training)
    try:
        yield
    finally:
        set_recording(was_recording)
        set_training(was_training)


def record(train_mode: bool = True) -> AbstractContextManager[None]:
    return _mode(True, train_mode)


def pause(train_mode: bool = False) -> AbstractContextManager[None]:
    return _mode(False, train_mode)


def train_mode() -> AbstractContextManager[None]:
    return _mode(None, True)


def predict_mode() -> AbstractContextManager[None]:
    return _mode(None, False)


def _listed(arrays: Gradients, what: str, count: int | None = None) -> list[NDArray | None]:
    members: list[NDArray | None] = [arrays] if isinstance(arrays, NDArray) else list(arrays or [])
    if not all(member is None or isinstance(member, NDArray) for member in members):
        raise TypeError(f"{what} must be an NDArray, or a list of them")
    if count is not None and len(members) != count:
        raise ValueError(f"there are {len(members)} {what} where {count} are needed")
    return members


def mark_variables(
    variables: Arrays, gradients: Arrays, grad_reqs: str | Sequence[str] = "write"
) -> None:
    """As `NDArray.attach_grad`, with arrays of your own for the gradients."""
    marked = _listed(variables, "variables")
    names = [grad_reqs] * len(marked) if isinstance(grad_reqs, str) else list(grad_reqs)
    if len(names) != len(marked) or not set(names) <= GRAD_REQUESTS.keys():
        raise ValueError(f"each variable needs a grad_req among {', '.join(GRAD_REQUESTS)}")
    requests = c_array(c_uint, map(GRAD_REQUESTS.get, names))
    targets = c_handles(_listed(gradients, "gradients", len(marked)))
    call("MXAutogradMarkVariables", len(marked), c_handles(marked), requests, targets)


def _run(
    heads: Arrays, head_grads: Gradients, variables: Arrays, retain_graph: bool
) -> list[NDArray]:
    starts, wanted = _listed(heads, "heads"), _listed(variables, "variables")
    given = (
        None if head_grads is None else c_handles(_listed(head_grads, "head_grads", len(starts)))
    )
    handles, storages = POINTER(c_void_p)(), POINTER(c_int)()
    arrays = (len(starts), c_handles(starts), given, len(wanted), c_handles(wanted))
    call("MXAutogradBackwardEx", *arrays, int(retain_graph), 0, 1, byref(handles), byref(storages))
    return [type(x)(handles[i]) for i, x in enumerate(wanted) if x is not None]


def backward(heads: Arrays, head_grads: Gradients = None, retain_graph: bool = False) -> None:
    """Sends gradients to the variables that the heads came from. A head gradient of None is ones."""
    _run(heads, head_grads, [], retain_graph)


def grad(
    heads: Arrays, variables: Arrays, head_grads: Gradients = None, retain_graph: bool = False
) -> list[NDArray]:
    """As `backward`, but returns the gradients of `variables`, and leaves their `grad` alone."""
    if not isinstance(variables, NDArray) and not variables:
        raise ValueError("there are no variables")
    return _run(heads, head_grads, variables, retain_graph)
