"""Hold BLAS to one thread while this package's own threads run, and give its limit back after.

MKL and OpenBLAS built on OpenMP have a limit for each thread, which each call lowers for itself.
Other libraries have one for the whole process: the first call to start lowers it, and the last one
to end restores it.
"""

import os
import threading
import time
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple, TypeVar

import scipy.linalg  # noqa: F401  (loads scipy's own BLAS, so that threadpoolctl finds it)
import threadpoolctl

from .machine import usable_cores

T = TypeVar("T")

_FORK_PATIENCE = 10.0  # seconds that a fork waits for the calls of other threads to end
_POLL_INTERVAL = 0.005
_OWNERSHIP = getattr(threadpoolctl.OpenBLASController, "_SHARED_STATE", None)


class _Limit(NamedTuple):
    """The thread limit of one library."""

    get: Callable[[], int]
    set: Callable[[int], int]
    per_thread: bool
    # MKL's ``set`` returns the old setting, where 0 means "follow the process's limit".
    returns_setting: bool = False


_Settings = list[tuple[_Limit, int]]


class _ThisThread(threading.local):
    n_threads = 0  # what the call in progress may use; 0 outside a call

    def __init__(self) -> None:
        self.to_restore: _Settings = []


_this_thread = _ThisThread()
_lock = threading.RLock()
_changed = threading.Condition(_lock)
_callers: set[int] = set()  # threads with a call in progress
_forks: set[int] = set()  # threads that wait to fork
_to_restore: _Settings = []  # of the limits of the whole process
_earlier_owner: threading.Thread | None = None


def with_serial_blas(work: Callable[[int], T]) -> T:
    """Call ``work(n_threads)``, which takes over the threads that BLAS was allowed."""
    if _this_thread.n_threads:
        return work(_this_thread.n_threads)
    try:
        _this_thread.n_threads = _acquire()
        return work(_this_thread.n_threads)
    finally:
        try:
            _release()
        except BaseException:  # Ctrl-C in the midst of the release must not leave the limit on
            _release()
            raise


def limit_this_thread() -> list[int]:
    """Lower the limits that belong to the calling thread, and return what they were."""
    allowed = []
    for limit in _limits(per_thread=True):
        allowed.append(limit.get())
        _this_thread.to_restore.append((limit, allowed[-1]))
        setting = limit.set(1)
        if limit.returns_setting:
            _this_thread.to_restore[-1] = limit, setting
    return allowed


def _acquire() -> int:
    global _earlier_owner
    with _lock:
        while _forks:
            _changed.wait()
        _callers.add(threading.get_ident())
        if not _to_restore:
            _earlier_owner = _limit_owner()
            for limit in _limits(per_thread=False):
                _to_restore.append((limit, allowed := limit.get()))
                if allowed > 1:
                    limit.set(1)
        limits = [allowed for _, allowed in _to_restore] + limit_this_thread()
    return max(min(limits), 1) if limits else _threads_without_blas()


def _release() -> None:
    _this_thread.n_threads = 0
    for limit, setting in _this_thread.to_restore:
        limit.set(setting)
    _this_thread.to_restore.clear()
    with _lock:
        _callers.discard(threading.get_ident())
        if not _callers:
            if (owner := _limit_owner()) in (None, _earlier_owner):
                _restore(_to_restore)
            elif any(allowed > 1 for _, allowed in _to_restore):
                arguments = owner, _to_restore.copy()
                threading.Thread(target=_restore_later, args=arguments, daemon=True).start()
            _to_restore.clear()
        if _forks:
            _changed.notify_all()


def _restore(settings: _Settings) -> None:
    for limit, allowed in settings:
        if allowed > 1 and limit.get() == 1:  # any other value was set since, and stands
            limit.set(allowed)


def _restore_later(owner: threading.Thread, settings: _Settings) -> None:
    """Wait out a ``threadpool_limits`` block that began during a call, and so will end on 1."""
    while True:
        with _lock:
            if not _callers and _limit_owner() is not owner:
                return _restore(settings)
        time.sleep(_POLL_INTERVAL)


def _limit_owner() -> threading.Thread | None:
    """The thread whose ``threadpool_limits`` binds OpenBLAS, known since threadpoolctl 3.8."""
    owner = getattr(_OWNERSHIP, "controlling_thread", None)
    return owner if owner is not None and owner.is_alive() else None


@cache
def _limits(per_thread: bool) -> list[_Limit]:
    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
    return [limit for limit in map(_limit_of, libraries) if limit.per_thread == per_thread]


def _limit_of(library: threadpoolctl.LibController) -> _Limit:
    """Use the library's own functions, as threadpoolctl's differ in scope between its versions.

    Since 3.8 it also obeys only the first thread that sets OpenBLAS's limit, and ignores the rest.
    """
    native = library.dynlib
    if library.internal_api == "mkl":
        return _Limit(native.MKL_Get_Max_Threads, native.MKL_Set_Num_Threads_Local, True, True)
    if library.internal_api == "openblas":
        if library.threading_layer == "openmp" and hasattr(native, "omp_set_num_threads"):
            return _Limit(native.omp_get_max_threads, native.omp_set_num_threads, True)
        for prefix, suffix in product(("", "scipy_"), ("", "64_", "_64")):
            names = [f"{prefix}openblas_{verb}_num_threads{suffix}" for verb in ("get", "set")]
            if hasattr(native, names[0]):
                return _Limit(native[names[0]], native[names[1]], False)
    return _Limit(lambda: library.get_num_threads() or 1, library.set_num_threads, False)


def _threads_without_blas() -> int:
    """Apple's Accelerate has no limit to read, so the usual variable stands in for it."""
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    return int(limit) if limit.isdecimal() and int(limit) else usable_cores()


def _before_fork() -> None:
    """A child that is forked in the midst of a BLAS call inherits its locks, and hangs on them."""
    _lock.acquire()
    _forks.add(threading.get_ident())
    if threading.get_ident() not in _callers:
        _changed.wait_for(lambda: not _callers, _FORK_PATIENCE)


def _after_fork_in_parent() -> None:
    _forks.discard(threading.get_ident())
    _changed.notify_all()
    _lock.release()


def _after_fork_in_child() -> None:
    _forks.clear()
    _callers.intersection_update([threading.get_ident()])  # no other thread lives on
    if not _callers:
        _restore(_to_restore)
        _to_restore.clear()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
