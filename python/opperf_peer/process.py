"""Threads and memory of the worker's process, which decide a peer's speed as its kernels do."""

import contextlib
import ctypes
import gc
import os
import resource
import signal
from collections.abc import Callable
from time import monotonic_ns

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_PR_SET_PDEATHSIG = 1
_EXIT_TO_BE_REPLACED = 75  # as in bench/worker/protocol.h
# Read before any OpenMP runtime is loaded, which may pin this thread to one of them.
_CPUS = os.sched_getaffinity(0)


def thread_count() -> int:
    """The harness gives it through the variable, which a user may replace for one side."""
    first = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return int(first) if first.isdigit() and int(first) > 0 else len(_CPUS)


def set_up() -> None:
    for variable in ("MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = os.environ.get(variable) or str(thread_count())
    # glibc moves its thresholds with the blocks that it has seen, so whether each call pays for
    # new pages would depend on earlier cases. Without them the heap is a warm pool, as ours is.
    tuned = "glibc.malloc." in os.environ.get("GLIBC_TUNABLES", "") or any(
        name.startswith(("MALLOC_MMAP_", "MALLOC_TRIM_")) for name in os.environ
    )
    if not tuned and hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_MMAP_MAX, 0)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, -1)


def fork_as_needed() -> None:
    """Returns in a child, and in another whenever that has retired. It ends as its child does."""
    code = _EXIT_TO_BE_REPLACED
    while code == _EXIT_TO_BE_REPLACED:
        if (child := os.fork()) == 0:
            _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            return
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code < 0:
        _LIBC.signal(-code, None)
        os.kill(os.getpid(), -code)
    os._exit(code)


def settle_heap(call: Callable[[], object]) -> None:
    """Repeats a call while it still takes new pages.

    An aligned block that was freed is often just too small for the next one of its size, so the
    heap can grow for a dozen calls, which is more than a slow case's warm-up.
    """
    calm_calls, calm_ns, spent_ns = 0, 0.0, 0.0
    for _ in range(20):
        faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        start = monotonic_ns()
        call()
        elapsed = monotonic_ns() - start
        spent_ns += elapsed
        grew = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults > 8
        calm_calls, calm_ns = (0, 0.0) if grew else (calm_calls + 1, calm_ns + elapsed)
        if calm_calls == 3 or calm_ns > 1e8 or spent_ns > 2e9:
            return


def release_memory(case_bytes: int) -> None:
    """A small case's pages stay, since taking them anew would cost more than its calls."""
    gc.collect()
    if case_bytes > 32 << 20 and hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


def unpin() -> None:
    os.sched_setaffinity(0, _CPUS)


def free_inherited_threads() -> None:
    """Gives all CPUs back to the threads that were started by the pinned main thread.

    OpenMP's own threads have other places than the main thread, and keep them.
    """
    main = os.sched_getaffinity(0)
    if main == _CPUS:
        return
    for thread in map(int, os.listdir("/proc/self/task")):
        with contextlib.suppress(ProcessLookupError):
            if thread != os.getpid() and os.sched_getaffinity(thread) == main:
                os.sched_setaffinity(thread, _CPUS)


def loaded_files(word: str) -> list[str]:
    """The paths of the mapped files whose name holds the word."""
    with open("/proc/self/maps", errors="replace") as maps:
        paths = {line[line.find("/") :].strip() for line in maps if word in line}
    return sorted(path for path in paths if os.path.isfile(path) and word in os.path.basename(path))


def loaded_libraries(word: str) -> list[str]:
    return [path for path in loaded_files(word) if os.path.basename(path).startswith("lib")]


def restore_blas_threads() -> None:
    """OpenBLAS takes no more threads than it sees CPUs, so only one if it loads after pinning."""
    wanted = os.environ["OPENBLAS_NUM_THREADS"]
    if os.sched_getaffinity(0) == _CPUS or not wanted.isdigit():
        return
    for path in loaded_libraries("openblas"):
        library = ctypes.CDLL(path)
        # Wheels rename the symbols of the copies that they bring.
        for prefix, suffix in (("", ""), ("", "64_"), ("scipy_", ""), ("scipy_", "64_")):
            if setter := getattr(library, f"{prefix}openblas_set_num_threads{suffix}", None):
                setter(int(wanted))
