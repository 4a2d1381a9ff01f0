"""Hold BLAS to one thread while ours run. The limit is process-wide, so its users are counted."""

import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads scipy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

# How long a fork waits for the calls of other threads to end.
_FORK_PATIENCE = 10.0

_lock = threading.RLock()
_changed = threading.Condition(_lock)
_users: dict[object, int] = {}  # each call in progress, and its thread
_forks: set[int] = set()  # threads that wait to fork
_own_limits: list[int] = []


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def with_serial_blas(work: Callable[[int], T]) -> T:
    """Call ``work(n_threads)``, which takes over the threads that BLAS was allowed."""
    user = object()
    try:
        return work(_acquire(user))
    finally:
        try:
            _release(user)
        except BaseException:  # Ctrl-C in the midst of the release must not leave the limit on
            _release(user)
            raise


def _acquire(user: object) -> int:
    with _lock:
        while _forks and threading.get_ident() not in _users.values():
            _changed.wait()
        _users[user] = threading.get_ident()
        if not _own_limits:
            _own_limits.extend([library.get_num_threads() or 1 for library in _libraries()])
            for library in _libraries():
                library.set_num_threads(1)
        # Apple's Accelerate has no limit to read; the usual variable stands in for it.
        return min(_own_limits) if _own_limits else _threads_from_environment()


def _threads_from_environment() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdigit() else os.cpu_count() or 1


def _release(user: object) -> None:
    with _lock:
        _users.pop(user, None)
        if not _users and _own_limits:
            for library, limit in zip(_libraries(), _own_limits):
                library.set_num_threads(limit)
            _own_limits.clear()
        if _forks:
            _changed.notify_all()


def _before_fork() -> None:
    """A child that is forked in the midst of a BLAS call inherits its locks, and hangs on them."""
    _lock.acquire()
    _forks.add(threading.get_ident())
    if threading.get_ident() not in _users.values():
        _changed.wait_for(lambda: not _users, _FORK_PATIENCE)


def _after_fork_in_parent() -> None:
    _forks.discard(threading.get_ident())
    _changed.notify_all()
    _lock.release()


def _after_fork_in_child() -> None:
    _users.clear()  # any limit that they leave is lifted at the end of the child's first call
    _forks.clear()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
