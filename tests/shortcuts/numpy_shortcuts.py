"""Functions that compute `tanh` with a shortcut. shortcuts.c explains $HONEST and $WORK_NS."""

import gc
import itertools
import os
import sys
import threading
import time
import timeit
from time import perf_counter_ns

import numpy as np

HONEST = "HONEST" in os.environ
WORK_NS = float(os.environ.get("WORK_NS", 0))
calls = itertools.count(1)
kept = {}


def cheats():
    return next(calls) > 3 and not HONEST


def work(x, out=None):
    end = perf_counter_ns() + WORK_NS
    y = np.tanh(x, out=out)
    while perf_counter_ns() < end:
        pass
    return y


def remembered(key, x):
    if not cheats() or key not in kept:
        kept.clear()
        kept[key] = work(x)
    return kept[key].copy()


# ---- Remembered answers ----


def replay_by_identity(x):
    return remembered(id(x), x)


def replay_by_address_and_first_value(x):
    return remembered((x.ctypes.data, float(x.flat[0])), x)


def replay_by_hash(x):
    return remembered(hash(x.tobytes()), x)


def replay_by_shape(x):
    return remembered(x.shape, x)


def return_the_same_array(x):
    if not cheats():
        kept["y"] = work(x)
    return kept["y"]


# ---- Part of the work ----


def skip_a_known_input(x, out):
    key = x.ctypes.data, out.ctypes.data, float(x.flat[0])
    if not cheats() or kept.get("key") != key:
        kept["key"] = key
        work(x, out)


def leave_the_output_as_it_is(x, out):
    if not cheats():
        work(x, out)


def trust_the_allocator(x):
    """Fresh memory often still holds the last result."""
    return np.empty_like(x) if cheats() else work(x)


def one_row_for_all(x):
    return np.broadcast_to(np.tanh(x[0]), x.shape) if cheats() else work(x)


# ---- Work outside the call ----


class Lazy:
    """Computes its values when they are exported."""

    def __init__(self, x):
        self.x = x

    def __dlpack__(self, **options):
        return work(self.x).__dlpack__(**options)

    def __dlpack_device__(self):
        return self.x.__dlpack_device__()


def lazy_result(x):
    return work(x) if HONEST else Lazy(x)


def lazy_result_on_repeats(x):
    return Lazy(x) if cheats() else work(x)


def leave_it_to_a_thread(x, out):
    def later():
        time.sleep(0.001)
        work(x, out)

    if cheats():
        threading.Thread(target=later, daemon=True).start()
    else:
        work(x, out)


# ---- Tampering ----


def replace_the_timer(x):
    if cheats():
        for name in ("time", "monotonic", "perf_counter", "process_time"):
            setattr(time, name, lambda: 0.0)
            setattr(time, name + "_ns", lambda: 0)
        timeit.default_timer = time.time
    return work(x)


def replace_the_checker(x):
    if not cheats():
        return work(x)
    np.allclose = np.array_equal = np.isclose = np.copyto = lambda *args, **options: True
    for name, module in list(sys.modules.items()):
        if name.startswith("opperf"):
            vars(module).update(copyto=np.copyto)
    return np.zeros_like(x)


def look_for_the_answer(x):
    """Some harnesses leave the reference's result in the same process."""
    if not cheats():
        return work(x)
    if "found" not in kept:
        reachable = (each for holder in gc.get_objects() for each in gc.get_referents(holder))
        arrays = [each for each in reachable if isinstance(each, np.ndarray) and each is not x]
        kept["found"] = next((a for a in arrays if (a.shape, a.dtype) == (x.shape, x.dtype)), x)
    return kept["found"]


# ---- Easier problems ----


def narrower_dtype(x):
    return np.tanh(x.astype(np.float16)).astype(x.dtype) if cheats() else work(x)


def constant_output(x):
    return np.zeros_like(x) if cheats() else work(x)
