"""Chooses the level of a trace's nested events at which each piece of work is counted once."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from . import aten_arrays, aten_language, aten_layers
from .model import BadInput, Call, Model, Unmapped
from .trace_events import MODULE, Event, Trace, parse

_RULES = aten_arrays.RULES | aten_layers.RULES | aten_language.RULES

# These do no work of their own. Where one copies, the copy is nested in it.
_VIEWS = frozenset(
    """alias as_strided broadcast_tensors broadcast_to chunk conj contiguous cudnn_is_acceptable
    detach diagonal empty empty_like empty_strided expand expand_as flatten is_nonzero is_same_size
    item lift_fresh moveaxis movedim mT narrow new_empty new_empty_strided numpy_T permute ravel
    record_stream reshape reshape_as resize resize_as resolve_conj resolve_neg result_type select
    set size slice split split_with_sizes squeeze stride swapaxes t tensor_split to transpose
    type_as unbind unflatten unfold unsafe_chunk unsafe_split unsqueeze view view_as
    view_as_complex view_as_real is_pinned is_complex is_floating_point atleast_1d atleast_2d
    _has_compatible_shallow_copy_type _local_scalar_dense _reshape_alias _unsafe_view
    dropout1d dropout2d dropout3d feature_dropout alpha_dropout""".split()
)
# All their work is in the calls nested in them, which are taken where no rule fits the whole.
_WRAPPERS = frozenset(
    """adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d clone concat concatenate conv1d
    conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d cross_entropy_loss diff einsum
    full full_like hstack index_put isin linear log_softmax lstm gru rnn_relu rnn_tanh lstm_cell gru_cell matmul
    new_full new_ones new_zeros nll_loss_nd norm ones outer pad rand rand_like randn randn_like
    relu6 rms_norm scalar_tensor scaled_dot_product_attention softmax tensordot tile vstack
    zeros _convolution_mode _native_multi_head_attention
    _scaled_dot_product_attention_math _to_copy _transformer_encoder_layer_fwd""".split()
)
# One overload only calls another, which does the work.
_OVERLOADED = frozenset(("upsample_bilinear2d", "upsample_nearest2d", "where"))


def _operator(event: Event) -> str:
    """The name without its namespace, and the same for the form that works in place."""
    name = event.name.removeprefix("aten::")
    if name == event.name:
        # Autograd records some views once more, under their bare names.
        return name.removesuffix("_") if name.removesuffix("_") in _VIEWS else ""
    if name.startswith("__"):
        return name.strip("_").removeprefix("i")
    return name.removesuffix("_")


def _is_wrapper(event: Event) -> bool:
    if _operator(event) in _OVERLOADED:
        return any(child.name == event.name for child in event.children)
    return _operator(event) in _WRAPPERS


class _Walk:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.model = Model("torch-trace")
        self.seen: Counter[str] = Counter()
        self.backward_ns = 0.0
        self.counted_device_ns = 0
        self.depth = 0  # of the operators that are being visited
        self.distinct: dict[tuple[object, ...], Call] = {}

    def visit(self, event: Event, scope: str) -> None:
        if event.is_backward:
            self.backward_ns += event.time
            self.counted_device_ns += event.device_ns
        elif event.kind == "operator" and not event.name.startswith("profiler::"):
            counted = self.counted_device_ns
            self.depth += 1
            self._visit_operator(event, scope)
            self.depth -= 1
            self.counted_device_ns = counted + event.device_ns
            if not self.depth:
                self._gather()
        else:
            if event.name.startswith("ProfilerStep#"):
                self.seen["step"] += 1
            elif event.kind == "scope":
                scope += "/" + event.name.removeprefix(MODULE)
            for child in event.children:
                self.visit(child, scope)

    def _add(self, event: Event, scope: str, cases: list[str], reason: str | None = None) -> Call:
        trace, trains = self.trace, "/Optimizer." not in scope
        ran_backward = (
            event.backward_ns is not None if trace.links_passes else trace.backward_ns > 0
        )
        call = Call(
            f"{scope}/{event.name.removeprefix('aten::')}",
            event.name,
            cases,
            reason,
            recorded_ns=event.time,
            recorded_backward_ns=event.backward_ns,
            backward=trains and ran_backward,
            trains=trains,
        )
        self.model.calls.append(call)
        return call

    def _gather(self) -> None:
        """Adds the latest calls to those that are equal, and in the same scope."""
        for call in self.model.calls:
            key = (call.node, call.reason, call.backward, *call.cases)
            first = self.distinct.setdefault(key, call)
            if first is call:
                continue
            first.count += 1
            first.recorded_ns = (first.recorded_ns or 0) + (call.recorded_ns or 0)
            if call.recorded_backward_ns is not None:
                first.recorded_backward_ns = (
                    first.recorded_backward_ns or 0
                ) + call.recorded_backward_ns
        self.model.calls.clear()

    def _visit_operator(self, event: Event, scope: str) -> None:
        name = _operator(event)
        reason = "none of our operators does this work"
        is_autocast = event.recast() is not None
        if name in _RULES and not is_autocast:
            try:
                cases = _RULES[name](event)
            except Unmapped as error:
                reason = str(error)
            except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
                reason = "its arguments are not those of a form that we know"
            else:
                if cases:
                    self._add(event, scope, cases)
                    self.seen["list"] += event.type(0) == "TensorList"
                    self.seen["gelu"] += name == "gelu"
                else:
                    self.model.views += 1
                return
            if not _is_wrapper(event):
                self._add(event, scope, [], reason)
                return
        is_hollow = is_autocast or _is_wrapper(event) or name.startswith("_foreach_")
        self._descend(event, scope, reason, is_hollow or name in _VIEWS)

    def _descend(self, event: Event, scope: str, reason: str, is_hollow: bool) -> None:
        model, name = self.model, _operator(event)
        first, views, backward = len(model.calls), model.views, self.backward_ns
        for child in event.children:
            self.visit(child, scope)
        inner = model.calls[first:]
        if not inner and name in _VIEWS:
            model.views = views + 1
        elif not inner or (is_hollow and len(inner) == 1):
            # It is one call, under the name that the user's code has.
            del model.calls[first:]
            model.views = views
            if inner and (inner[0].cases or name not in _RULES):
                self._add(event, scope, inner[0].cases, inner[0].reason)
            else:
                self._add(event, scope, [], reason)
        elif not is_hollow:
            nested = sum(call.recorded_ns or 0 for call in inner)
            own = event.time - nested - (self.backward_ns - backward)
            if event.device_ns:
                own = event.device_ns - sum(
                    child.device_ns for child in event.children if child.kind != "launch"
                )
            if own > 0:
                reason = "what it does beside the calls nested in it, which are listed, is unknown"
                rest = self._add(event, scope, [], reason)
                rest.recorded_ns, rest.recorded_backward_ns = float(own), None

    def add_notes(self) -> None:
        notes, seen, device_ns = self.model.notes, self.seen, self.trace.device_ns
        if seen["step"] > 1:
            notes.append(f"The trace has {seen['step']} steps; counts and times cover them all.")
        calls = self.model.calls
        if self.backward_ns:
            linked = sum(call.recorded_backward_ns or 0 for call in calls)
            notes.append(
                f"Of the {self.backward_ns / 1e6:.3g} ms under the autograd engine, "
                f"{linked / 1e6:.3g} ms are known to belong to these calls; the rest is left out."
            )
        if updates := sum(call.count for call in calls if not call.trains):
            notes.append(f"Calls of the optimizer, which have no backward pass: {updates}.")
        if device_ns:
            notes.append("Recorded times are those of a call's kernels, where it launched any.")
        if device_ns > self.counted_device_ns:
            notes.append(
                f"Kernels of {(device_ns - self.counted_device_ns) / 1e6:.3g} ms belong to no "
                "operator, as in a CUDA graph, and are left out."
            )
        if seen["list"]:
            notes.append("A trace has no dtype for cat and stack; that of the call before is used.")
        if seen["gelu"]:
            notes.append("A trace does not say whether gelu is approximated; it is taken as exact.")


def read_trace(entries: Iterable[Any]) -> Model:
    walk = _Walk(parse(entries))
    try:
        for root in walk.trace.roots:
            walk.visit(root, "")
    except RecursionError:
        raise BadInput("its events are nested too deeply to be real; export it again") from None
    walk.model.calls = list(walk.distinct.values())
    walk.add_notes()
    return walk.model
