"""One ctypes driver for any library with MXNet 1.9.1's C API: ours, or MXNet's own."""

import contextlib
import ctypes
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_size_t, c_uint, c_void_p

import numpy as np

DTYPES = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"]
HOOK = ctypes.CFUNCTYPE(None, c_char_p, c_char_p, c_void_p)


class LibraryError(Exception):
    pass


def array_of(kind, items):
    items = list(items)
    return (kind * len(items))(*items)


def strings(items):
    return array_of(c_char_p, (str(item).encode() for item in items))


class Handle:
    """Frees what it holds when it is collected."""

    def __init__(self, pointer, free):
        self._as_parameter_ = c_void_p(pointer)
        self.free = free

    def __del__(self):
        self.free(self._as_parameter_)


def handles(items):
    return array_of(c_void_p, (item and item._as_parameter_ for item in items))


class Library:
    def __init__(self, path):
        self.dll = ctypes.CDLL(path)
        self.dll.MXGetLastError.restype = c_char_p
        self.names("MXListAllOpNames")  # MXNet registers its oldest operators only in this call

    def call(self, name, *arguments):
        if getattr(self.dll, name)(*arguments) != 0:
            raise LibraryError(self.dll.MXGetLastError().decode())

    def get(self, kind, name, *arguments):
        """Calls a function whose last argument is its result."""
        result = kind()
        self.call(name, *arguments, byref(result))
        return result.value

    def names(self, name, *arguments):
        size, names = c_uint(), POINTER(c_char_p)()
        self.call(name, *arguments, byref(size), byref(names))
        return [names[i].decode() for i in range(size.value)]

    @contextlib.contextmanager
    def setting(self, name, value):
        earlier = self.get(c_int, name, int(value))
        try:
            yield
        finally:
            self.get(c_int, name, earlier)

    # Operators

    def operator(self, name):
        return c_void_p(self.get(c_void_p, "NNGetOpHandle", name.encode()))

    def operator_info(self, op):
        name, description, counter, count = c_char_p(), c_char_p(), c_char_p(), c_uint()
        names, types, helps = (POINTER(c_char_p)() for _ in range(3))
        results = (name, description, count, names, types, helps, counter, c_char_p())
        self.call("MXSymbolGetAtomicSymbolInfo", self.operator(op), *map(byref, results))
        arguments = {names[i].decode(): types[i].decode() for i in range(count.value)}
        return {
            "name": name.value.decode(),
            "arguments": arguments,
            "counter": counter.value.decode(),
        }

    def with_outputs(self, out, call):
        count, stypes = c_int(len(out)), POINTER(c_int)()
        results = ctypes.cast(handles(out) if out else None, POINTER(c_void_p))
        call(byref(count), byref(results), byref(stypes))
        return list(out) or [self.owned(results[i]) for i in range(count.value)]

    def invoke(self, op, inputs, params=None, out=()):
        params = params or {}
        before = (self.operator(op), len(inputs), handles(inputs))
        after = (len(params), strings(params), strings(params.values()))

        def call(count, results, stypes):
            self.call("MXImperativeInvokeEx", *before, count, results, *after, stypes)

        return self.with_outputs(out, call)

    # Arrays

    def owned(self, pointer):
        return Handle(pointer, self.dll.MXNDArrayFree)

    def empty(self, shape, dtype="float32"):
        code = DTYPES.index(np.dtype(dtype).name)
        sizes = array_of(c_uint, shape)
        return self.owned(self.get(c_void_p, "MXNDArrayCreateEx", sizes, len(shape), 1, 0, 0, code))

    def array(self, values):
        values = np.asarray(values, order="C")
        array = self.empty(values.shape, values.dtype)
        data = c_void_p(values.ctypes.data)
        self.call("MXNDArraySyncCopyFromCPU", array, data, c_size_t(values.size))
        return array

    def shape(self, array):
        rank, sizes = c_int(), POINTER(c_int)()
        self.call("MXNDArrayGetShapeEx", array, byref(rank), byref(sizes))
        return None if rank.value < 0 else tuple(sizes[: rank.value])

    def values(self, array):
        self.call("MXNDArrayWaitToRead", array)
        values = np.empty(self.shape(array), DTYPES[self.get(c_int, "MXNDArrayGetDType", array)])
        data = c_void_p(values.ctypes.data)
        self.call("MXNDArraySyncCopyToCPU", array, data, c_size_t(values.size))
        return values

    # Autograd

    @contextlib.contextmanager
    def mode(self, recording, training):
        with self.setting("MXAutogradSetIsRecording", recording):
            with self.setting("MXAutogradSetIsTraining", training):
                yield

    def mark(self, variable, request=1):
        gradient = self.array(np.zeros_like(self.values(variable)))
        requests = array_of(c_uint, [request])
        self.call("MXAutogradMarkVariables", 1, handles([variable]), requests, handles([gradient]))

    def gradient(self, variable):
        pointer = self.get(c_void_p, "MXNDArrayGetGrad", variable)
        return pointer and self.owned(pointer)

    def backward(self, heads, gradients=None, variables=(), retain=False, training=True):
        results, stypes = POINTER(c_void_p)(), POINTER(c_int)()
        start = (len(heads), handles(heads), gradients and handles(gradients))
        wanted = (len(variables), handles(variables))
        flags = (int(retain), 0, int(training))
        self.call("MXAutogradBackwardEx", *start, *wanted, *flags, byref(results), byref(stypes))
        return [self.owned(results[i]) for i in range(len(variables))]

    # Symbols and CachedOp

    def symbol(self, name, *arguments):
        return Handle(self.get(c_void_p, name, *arguments), self.dll.MXSymbolFree)

    def variable(self, name):
        return self.symbol("MXSymbolCreateVariable", name.encode())

    def node(self, op, name, *inputs, params=None, **named):
        params = params or {}
        texts = (len(params), strings(params), strings(params.values()))
        symbol = self.symbol("MXSymbolCreateAtomicSymbol", self.operator(op), *texts)
        given = list(inputs or named.values())
        keys = strings(named) if named else None
        self.call("MXSymbolCompose", symbol, name.encode(), len(given), keys, handles(given))
        return symbol

    def group(self, *symbols):
        return self.symbol("MXSymbolCreateGroup", len(symbols), handles(symbols))

    def from_json(self, text):
        return self.symbol("MXSymbolCreateFromJSON", text.encode())

    def to_json(self, symbol):
        return self.get(c_char_p, "MXSymbolSaveToJSON", symbol).decode()

    def input_names(self, symbol):
        return self.names("NNSymbolListInputNames", symbol, 0)

    def infer_shapes(self, symbol, **known):
        """The shapes of the arguments, outputs and auxiliary states, and whether all are known."""
        starts = array_of(c_uint, np.cumsum([0, *map(len, known.values())]).tolist())
        sizes = array_of(c_int, (size for shape in known.values() for size in shape))
        groups = [(c_uint(), POINTER(c_int)(), POINTER(POINTER(c_int))()) for _ in range(3)]
        results = [byref(member) for group in groups for member in group]
        given = (len(known), strings(known), starts, sizes)
        complete = self.get(c_int, "MXSymbolInferShapeEx", symbol, *given, *results)
        shapes = [[tuple(d[i][: max(n[i], 0)]) for i in range(c.value)] for c, n, d in groups]
        return (*shapes, bool(complete))

    def cached_op(self, symbol, thread_safe=False, **flags):
        result = c_void_p()
        texts = (len(flags), strings(flags), strings(flags.values()))
        self.call("MXCreateCachedOpEX", symbol, *texts, byref(result), c_bool(thread_safe))
        return Handle(result.value, self.dll.MXFreeCachedOp)

    def invoke_cached(self, op, inputs, out=()):
        start = (op, len(inputs), handles(inputs))
        return self.with_outputs(out, lambda *rest: self.call("MXInvokeCachedOpEx", *start, *rest))

    def hook(self, op, callback, monitor_all=False):
        op.hook = HOOK(
            lambda name, by, array: callback(name.decode(), by.decode(), self.owned(array))
        )
        self.call("MXCachedOpRegisterOpHook", op, op.hook, c_bool(monitor_all))
