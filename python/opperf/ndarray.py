"""Arrays, and imperative calls on them."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from ctypes import POINTER, byref, c_int, c_int64, c_size_t, c_uint, c_void_p, cast
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray as NumpyValues

from . import _dlpack, _dtypes, _indexing, _registry
from ._arithmetic import Arithmetic, is_number
from ._library import Handle, c_array, c_handles, call, get
from .context import Context, as_context
from .settings import is_np_shape, np_shape

A = TypeVar("A", bound="NDArray")
Shape = int | Sequence[int]

STORAGES = ("default", "row_sparse", "csr")
GRAD_REQUESTS = {"null": 0, "write": 1, "add": 3}


class NDArray(Handle, Arithmetic):
    """A tensor whose value may still be on its way. Operators are also its methods: `x.sum(axis=0)`."""

    __slots__ = ("_place",)
    _free = "MXNDArrayFree"
    _place: tuple[Any, Any]  # of an array that came from indexing: the whole, and the key

    @property
    def shape(self) -> tuple[int, ...]:
        rank, sizes = c_int(), POINTER(c_int64)()
        call("MXNDArrayGetShapeEx64", self, byref(rank), byref(sizes))
        return tuple(sizes[: rank.value])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> _dtypes.DType:
        return _dtypes.BY_CODE[get(c_int, "MXNDArrayGetDType", self)]

    @property
    def stype(self) -> str:
        return STORAGES[int(get(c_int, "MXNDArrayGetStorageType", self))]

    @property
    def context(self) -> Context:
        device_type, device_id = c_int(), c_int()
        call("MXNDArrayGetContext", self, byref(device_type), byref(device_id))
        return Context.from_codes(device_type.value, device_id.value)

    ctx = context

    @property
    def writable(self) -> bool:
        return bool(get(c_int, "OpperfNDArrayIsWritable", self))

    def read_only(self: A) -> A:
        """The same memory, through an array that refuses to be written."""
        return type(self)(get(c_void_p, "OpperfNDArrayReadOnly", self))

    def as_np_ndarray(self) -> NumpyArray:
        return NumpyArray(get(c_void_p, "MXShallowCopyNDArray", self))

    def as_nd_ndarray(self) -> NDArray:
        return NDArray(get(c_void_p, "MXShallowCopyNDArray", self))

    def wait_to_read(self) -> None:
        """Waits for the work that writes the array, and raises its error."""
        call("MXNDArrayWaitToRead", self)

    # Copies

    def _stored(self) -> NumpyValues[Any]:
        values = np.empty(self.shape, self.dtype)
        call("MXNDArraySyncCopyToCPU", self, c_void_p(values.ctypes.data), c_size_t(values.size))
        return values

    def asnumpy(self) -> NumpyValues[Any]:
        """A copy. bfloat16 and float8 come as float32."""
        if _dtypes.is_in_numpy(self.dtype):
            return self._stored()
        return self.astype("float32")._stored()

    def asscalar(self) -> Any:
        if self.size != 1:
            raise ValueError(f"an array of shape {self.shape} is not one number")
        return self.asnumpy().item()

    def copy(self: A) -> A:
        return self._unary("identity")

    def astype(self: A, dtype: Any, copy: bool = True) -> A:
        if not copy and _dtypes.as_dtype(dtype) == self.dtype:
            return self
        return self._unary("cast", dtype=_dtypes.name_of(dtype))

    def copyto(self, other: NDArray | Context) -> NDArray:
        """Into an array of the same shape, or a new one on that device with the same storage."""
        if isinstance(other, NDArray):
            target = other
        elif self.stype == "default":
            target = _allocate(type(self), self.shape, other, self.dtype)
        else:
            target = sparse_zeros(self.stype, self.shape, self.dtype, other)
        source = self.astype(target.dtype, copy=False)
        if target.context == self.context:
            source._apply("identity", out=target)
        else:
            call("OpperfNDArrayCopy", source, target)
        return target

    def as_in_context(self, context: Context) -> NDArray:
        return self if context == self.context else self.copyto(context)

    @property
    def T(self: A) -> A:
        return self._unary("transpose")

    # Sparse storage

    def tostype(self: A, stype: str) -> A:
        return self._unary("cast_storage", stype=stype)

    @property
    def data(self) -> NDArray:
        """A copy of a sparse array's stored values."""
        return NDArray(get(c_void_p, "MXNDArrayGetDataNDArray", self))

    @property
    def indices(self) -> NDArray:
        return NDArray(get(c_void_p, "MXNDArrayGetAuxNDArray", self, int(self.stype == "csr")))

    @property
    def indptr(self) -> NDArray:
        if self.stype != "csr":
            raise TypeError(f"only a csr array has an indptr, and this one is {self.stype}")
        return NDArray(get(c_void_p, "MXNDArrayGetAuxNDArray", self, 0))

    # Autograd

    def attach_grad(self, grad_req: str = "write", stype: str = "default") -> None:
        """Makes this a variable. Its gradient is written, added to (`add`), or not kept (`null`)."""
        if grad_req not in GRAD_REQUESTS:
            raise ValueError(f"grad_req is {grad_req!r}, not one of {', '.join(GRAD_REQUESTS)}")
        if stype == "default":
            gradient = _allocate(NDArray, self.shape, self.context, self.dtype)
            gradient._apply("zeros_like", out=gradient)
        else:
            gradient = sparse_zeros(stype, self.shape, self.dtype, self.context)
        requests = c_array(c_uint, [GRAD_REQUESTS[grad_req]])
        call("MXAutogradMarkVariables", 1, c_handles([self]), requests, c_handles([gradient]))

    @property
    def grad(self: A) -> A | None:
        handle = get(c_void_p, "MXNDArrayGetGrad", self)
        return type(self)(handle) if handle else None

    def detach(self: A) -> A:
        return type(self)(get(c_void_p, "MXNDArrayDetach", self))

    def backward(
        self, out_grad: NDArray | None = None, retain_graph: bool = False, train_mode: bool = True
    ) -> None:
        """`train_mode` has no effect: each gradient runs in the mode of its forward call."""
        call("MXAutogradBackward", 1, c_handles([self]), c_handles([out_grad]), int(retain_graph))

    # Python's protocols

    def _apply(self, op: str, *args: Any, **kwargs: Any) -> Any:
        return invoke(op, self, *args, **kwargs)

    def _update(self: A, name: str, other: A | float) -> A:
        return self._change(lambda target: target._with(name, target, other, out=target))

    def _change(self: A, change: Callable[[A], object]) -> A:
        """Writes to this array or, if it came from indexing, to its place in the whole."""
        if not hasattr(self, "_place"):
            return NotImplemented if change(self) is NotImplemented else self
        whole, key = self._place
        part: A = whole[key].copy()
        if change(part) is NotImplemented:
            return NotImplemented  # type: ignore[no-any-return]
        whole[key] = part
        changed: A = whole[key]
        return changed

    def __iadd__(self: A, other: A | float) -> A:
        return self._update("add", other)

    def __isub__(self: A, other: A | float) -> A:
        return self._update("subtract", other)

    def __imul__(self: A, other: A | float) -> A:
        return self._update("multiply", other)

    def __itruediv__(self: A, other: A | float) -> A:
        return self._update("divide", other)

    def __imod__(self: A, other: A | float) -> A:
        return self._update("modulo", other)

    def __getitem__(self: A, key: Any) -> A:
        """A read-only copy. Assignments and operators such as `+=` on it go to this array."""
        region = _indexing.region_of(key, self.shape)
        if region.covers(self.shape) and region.visible_shape == self.shape:
            return self
        shape = region.visible_shape or (() if isinstance(self, NumpyArray) else (1,))
        part = _allocate(type(self), shape, self.context, self.dtype)
        if part.size > 0:
            part = self._unary("slice", **region.params)._unary("reshape_like", part)
        part = part.read_only()
        part._place = (self, key)
        return part

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(value, NDArray):
            value = array(value, self.context, self.dtype)
        self._change(lambda target: target._assign(_indexing.region_of(key, target.shape), value))

    def _assign(self, region: _indexing.Region, value: NDArray) -> None:
        def reshaped(source: NDArray, shape: tuple[int, ...]) -> NDArray:
            if source.shape == shape:
                return source
            return source._unary(
                "reshape_like", _allocate(NDArray, shape, self.context, self.dtype)
            )

        aligned = region.aligned(value.shape)
        value = reshaped(value.astype(self.dtype, copy=False).as_in_context(self.context), aligned)
        if math.prod(region.shape) == 0:
            return
        if aligned != region.shape:
            value = value._unary("broadcast_to", shape=region.shape)
        if region.covers(self.shape):
            value.copyto(self)
        else:
            self._apply("_slice_assign", value, out=self, **region.params)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array without axes has no length")
        return self.shape[0]

    def __iter__(self: A) -> Iterator[A]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.asscalar())

    def __float__(self) -> float:
        return float(self.asscalar())

    def __int__(self) -> int:
        return int(self.asscalar())

    def __repr__(self) -> str:
        shape = "x".join(map(str, self.shape)) or "()"
        storage = "" if self.stype == "default" else f" {self.stype}"
        kind = f"{type(self).__name__} {shape} {_dtypes.name_of(self.dtype)}{storage}"
        values = "" if storage else f"{self.asnumpy()}\n"
        return f"{values}<{kind} @{self.context}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self._stored(), self.context, self.writable, self.stype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NumpyValues[Any]:
        if copy is False:
            raise ValueError("this makes a copy; numpy.from_dlpack shares the memory")
        return np.asarray(self.asnumpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.context.codes

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Waits for all work on the array, so any stream may use it."""
        if dl_device is not None and tuple(dl_device) != self.context.codes:
            raise BufferError(f"the array is on {self.context}; copy it with as_in_context")
        shared = self.detach().copy() if copy else self
        # An older consumer, as TVM is, cannot be told that the array is read-only.
        return _dlpack.to_capsule(shared, max_version is not None and max_version[0] >= 1)


class NumpyArray(NDArray):
    """The kind of array that is made under `np_shape()`: an element of it has no axes."""

    __slots__ = ()


def default_kind() -> type[NDArray]:
    return NumpyArray if is_np_shape() else NDArray


def _allocate(kind: type[A], shape: Sequence[int], ctx: Context | str | None, dtype: Any) -> A:
    if any(size < 0 for size in shape):
        raise ValueError(f"shape {tuple(shape)} has a negative size")
    place = (*as_context(ctx).codes, 0, _dtypes.CODES[_dtypes.as_dtype(dtype)])
    with np_shape():
        return kind(
            get(c_void_p, "MXNDArrayCreateEx64", c_array(c_int64, shape), len(shape), *place)
        )


def _filled(kind: type[A], values: NumpyValues[Any], ctx: Context | str | None) -> A:
    values = np.asarray(values, order="C")
    result = _allocate(kind, values.shape, ctx, values.dtype)
    call("MXNDArraySyncCopyFromCPU", result, c_void_p(values.ctypes.data), c_size_t(values.size))
    return result


def _restore(
    kind: type[A], values: NumpyValues[Any], ctx: Context, writable: bool, stype: str
) -> A:
    result = _filled(kind, values, ctx)
    if stype != "default":
        result = result.tostype(stype)
    return result if writable else result.read_only()


def empty(shape: Shape, ctx: Context | str | None = None, dtype: Any = None) -> NDArray:
    """An array whose values are undefined, in float32 by default."""
    sizes = [int(shape)] if isinstance(shape, numbers.Integral) else list(shape)  # type: ignore[arg-type]
    return _allocate(default_kind(), sizes, ctx, "float32" if dtype is None else dtype)


def sparse_zeros(
    stype: str, shape: Sequence[int], dtype: Any = "float32", ctx: Context | str | None = None
) -> NDArray:
    """An array that stores nothing."""
    if stype not in STORAGES[1:]:
        raise ValueError(f"stype is {stype!r}, not row_sparse or csr")
    parts = 2 if stype == "csr" else 1
    code = _dtypes.CODES[_dtypes.as_dtype(dtype)]
    place = (*as_context(ctx).codes, 0, code)
    start = (STORAGES.index(stype), c_array(c_int64, shape), len(shape), *place)
    index_types = c_array(c_int, [_dtypes.CODES[np.dtype("int64")]] * parts)
    return default_kind()(
        get(c_void_p, "MXNDArrayCreateSparseEx64", *start, parts, index_types, None, None)
    )


def _require_unchanged(given: Any, stored: Any) -> None:
    if given.dtype.kind not in "iu" or np.can_cast(given.dtype, stored.dtype):
        return
    with np.errstate(invalid="ignore"):
        changed = given[(stored.astype(given.dtype) != given) | ((stored < 0) != (given < 0))]
    if changed.size:
        raise ValueError(f"{stored.dtype} cannot hold {changed[0]}; give a dtype that does")


def array(source: Any, ctx: Context | str | None = None, dtype: Any = None) -> NDArray:
    """A copy of anything that NumPy takes. As in MXNet, it is float32 unless it comes from an NDArray."""
    if isinstance(source, NDArray):
        copy = source.astype(source.dtype if dtype is None else dtype)
        return copy if ctx is None else copy.as_in_context(as_context(ctx))
    wanted = _dtypes.as_dtype("float32" if dtype is None else dtype)
    values = np.asarray(source, wanted if _dtypes.is_in_numpy(wanted) else "float32")
    # Integers are rounded only into a floating dtype that was asked for.
    if dtype is None or wanted.kind in "iu":
        _require_unchanged(np.asarray(source), values)
    if not is_np_shape() and is_number(source):
        values = values.reshape(1)
    result = _filled(default_kind(), values, ctx)
    return result if result.dtype == wanted else result.astype(wanted)


def from_dlpack(source: Any) -> NDArray:
    """Shares the memory of a compact, row-major tensor. What is read-only there is so here."""
    return default_kind()(_dlpack.import_handle(source))


def waitall() -> None:
    """Waits for all work, and raises the first error that no other wait has raised."""
    call("MXNDArrayWaitAll")


def call_with_outputs(
    kind: type[NDArray],
    out: NDArray | Sequence[NDArray] | None,
    run: Callable[[Any, Any, Any], None],
) -> Any:
    """Gives `run` the C API's three arguments for outputs. Returns `out`, one array, or a list."""
    given = [] if out is None else list(out) if isinstance(out, list | tuple) else [out]
    if not all(isinstance(member, NDArray) for member in given):
        raise TypeError("out must be an NDArray, or a list of them")
    count, storages = c_int(len(given)), POINTER(c_int)()
    handles = cast(c_handles(given), POINTER(c_void_p)) if given else POINTER(c_void_p)()  # type: ignore[arg-type]
    run(byref(count), byref(handles), byref(storages))
    if given:
        return out
    results = [kind(handles[i]) for i in range(count.value)]
    return results[0] if len(results) == 1 else results


def invoke(op: str, /, *args: Any, out: Any = None, name: str | None = None, **kwargs: Any) -> Any:
    """Calls an operator. `name` is ignored, so that code can serve for symbols too."""
    operator = _registry.operator(op)
    inputs, named, params = operator.sort_arguments(NDArray, args, kwargs)
    later = [argument.name for argument in operator.inputs[len(inputs) :]]
    for key in named.keys() - set(later):
        raise TypeError(f"{operator.name}: {key} is given twice, or is not one of its inputs")
    inputs = [x for x in (*inputs, *map(named.get, later)) if x is not None]
    before = (operator.handle, len(inputs), c_handles(inputs))
    after = operator.c_params(params)

    def run(count: Any, handles: Any, storages: Any) -> None:
        call("MXImperativeInvokeEx", *before, count, handles, *after, storages)

    is_numpy = any(isinstance(x, NumpyArray) for x in inputs) if inputs else is_np_shape()
    return call_with_outputs(NumpyArray if is_numpy else NDArray, out, run)
