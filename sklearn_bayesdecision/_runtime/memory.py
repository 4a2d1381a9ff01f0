"""Refuse a request that cannot fit in memory before any of it is allocated."""

import mmap
import os
from contextlib import suppress
from pathlib import Path

_ALWAYS_FITS = 2**26
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class TooLargeError(MemoryError, ValueError):
    """The request needs more memory than this process can have."""


def require_memory(n_bytes: float, what: str, way_out: str) -> None:
    """Raise unless ``n_bytes`` fit the machine, the container and the process's own limit."""
    if n_bytes > _ALWAYS_FITS and not _fits(int(n_bytes)):
        raise TooLargeError(
            f"{what} would need {n_bytes / 1e9:,.1f} GB, more memory than there is. {way_out}"
        )


def _fits(n_bytes: int) -> bool:
    limits = []
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    if any(n_bytes > limit for limit in limits):
        return False
    try:
        # Reserving address space touches no page, and fails at once under a ulimit.
        mmap.mmap(-1, n_bytes, access=mmap.ACCESS_COPY).close()
    except (OSError, OverflowError):
        return False
    return True
