"""The chunk runner: walk rows in cache-sized pieces, on as many threads as BLAS may use.

Pieces depend on the data's shape alone and are combined in order, so every thread count gives
the same answer. Floating-point warnings are off inside: callers look at their results instead.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numpy as np

from .arrays import Array
from .blas import limit_this_thread, with_serial_blas
from .machine import usable_cores
from .memory import require_memory

T = TypeVar("T")
R = TypeVar("R")

CHUNK_VALUES = 2**17
# numpy copies rows shorter than half its buffer before it broadcasts, which doubles the time.
_BUFFER_VALUES = 1024

# glibc hands freed memory back to the system, unless it has seen a larger block freed. Each chunk
# would then fault its pages in anew, which can take longer than its arithmetic. This touches none.
np.empty(2**24, np.uint8)


class _ThisThread(threading.local):
    is_worker = has_settings = False


_this_thread = _ThisThread()


def row_slices(n_rows: int, longest: int) -> list[slice]:
    """Equal slices of at most ``longest`` rows: one, or an even number to share out fairly."""
    count = -(-n_rows // max(longest, 1))
    if count <= 1:
        return [slice(0, n_rows)]
    count = min(count + count % 2, n_rows)
    return [slice(i * n_rows // count, (i + 1) * n_rows // count) for i in range(count)]


def stretched(chunk_rows: int, n_rows: int, most: int = 3) -> int:
    """A chunk length for ``n_rows``: up to ``most`` times longer, the more chunks there would be.

    Each numpy call hands the GIL over, and a thread that must wait for it sleeps for about as long
    as a call on a short chunk takes. Long chunks spill from the nearest cache, which costs less.
    """
    n_chunks = n_rows / chunk_rows
    if n_chunks <= 1 + most / 8:  # a second thread would not repay its waking
        return max(n_rows, chunk_rows)
    return min(-(-n_rows // (2 * max(round(n_chunks**0.5 / 2), 1))), most * chunk_rows)


def run_chunks(
    work: Callable[[T], R], tasks: Sequence[T], collect: Callable[[R], Any] | None = None
) -> None:
    """Call ``work`` on each task, and ``collect`` on the results one by one, in order."""
    if _this_thread.is_worker:  # all threads are busy with an outer run
        _Run(work, tasks, collect).take_tasks()
    elif len(tasks) == 1:
        with_blas_limit(lambda: (collect or id)(work(tasks[0])))
    else:
        with_serial_blas(_Run(work, tasks, collect).on_threads)


def map_chunks(work: Callable[[T], R], tasks: Sequence[T]) -> list[R]:
    results: list[R] = []
    run_chunks(work, tasks, results.append)
    return results


def with_blas_limit(work: Callable[[], R]) -> R:
    """Call ``work`` with BLAS on one thread and no floating-point warnings. It may start runs."""
    if _this_thread.has_settings:  # an outer call holds the limit
        return work()
    return with_serial_blas(lambda _: _with_numpy_settings(work))


def _with_numpy_settings(work: Callable[[], R]) -> R:
    if _this_thread.has_settings:
        return work()
    with np.errstate(all="ignore"):
        earlier = np.setbufsize(_BUFFER_VALUES)
        try:
            _this_thread.has_settings = True
            return work()
        finally:
            _this_thread.has_settings = False
            np.setbufsize(earlier)


def map_rows(
    compute: Callable[[Array], Array], X: Array, chunk_rows: int, rows_first: bool = True
) -> Array:
    """Apply ``compute``, from rows (n, d) to (..., n), by chunks. ``rows_first`` transposes."""
    if len(X) * 16 <= chunk_rows:  # too small for BLAS to start threads
        with np.errstate(all="ignore"):
            result = compute(X[:])
    elif len(X) <= chunk_rows:
        result = with_blas_limit(lambda: compute(X[:]))
    else:
        result = _map_chunks_into_one(compute, X, chunk_rows, "C" if rows_first else "F").T
    return np.ascontiguousarray(result.T) if rows_first else result


def _map_chunks_into_one(
    compute: Callable[[Array], Array], X: Array, chunk_rows: int, order: Any
) -> Array:
    """The transposed results (n, ...). The first chunk to finish shows their shape and dtype."""
    out: list[Array] = []
    lock = threading.Lock()

    def write(rows: slice) -> None:
        result = compute(X[rows]).T
        with lock:
            if not out:
                require_memory(
                    len(X) * result[:1].nbytes, "The result", "Pass fewer rows at a time."
                )
                out.append(np.empty((len(X), *result.shape[1:]), result.dtype, order))
        np.copyto(out[0][rows], result, "unsafe")

    run_chunks(write, row_slices(len(X), chunk_rows))
    return out[0]


class _Run:
    """One list of tasks, from which the caller and its helper threads each take the next."""

    def __init__(
        self, work: Callable[[Any], Any], tasks: Sequence[Any], collect: Callable[[Any], Any] | None
    ) -> None:
        self.work, self.collect, self.n_tasks = work, collect, len(tasks)
        self.tasks = enumerate(tasks)
        self.task_lock, self.result_lock = threading.Lock(), threading.Lock()
        self.waiting: dict[int, Any] = {}
        self.n_collected = 0
        self.stopped = False

    def on_threads(self, n_threads: int) -> None:
        if n_threads < 2 or self.n_tasks < 2:
            return _with_numpy_settings(self.take_tasks)
        n_helpers = min(n_threads, self.n_tasks, usable_cores()) - 1
        helpers = []
        try:
            with suppress(RuntimeError):  # no thread can be had: the caller does it all
                for _ in range(n_helpers):
                    helpers.append(_pool().submit(self.as_worker))
            self.as_worker()
        finally:
            self.stopped = True
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)
        for helper in started:
            helper.result()

    def as_worker(self) -> None:
        try:
            _this_thread.is_worker = True
            _with_numpy_settings(self.take_tasks)
        finally:
            _this_thread.is_worker = False
            self.stopped = True

    def take_tasks(self) -> None:
        while not self.stopped:
            with self.task_lock:
                entry = next(self.tasks, None)
            if entry is None:
                return
            self.hand_in(entry[0], self.work(entry[1]))

    def hand_in(self, index: int, result: Any) -> None:
        if self.collect is None:
            return
        with self.result_lock:
            self.waiting[index] = result
            while self.n_collected in self.waiting:
                self.collect(self.waiting.pop(self.n_collected))
                self.n_collected += 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "bayesdecision", initializer=limit_this_thread)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
