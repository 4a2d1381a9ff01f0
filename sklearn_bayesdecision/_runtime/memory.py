"""Refuse a request that cannot fit in memory before any of it is allocated."""

import mmap

from .machine import usable_memory

_ALWAYS_FITS = 2**26


class TooLargeError(MemoryError, ValueError):
    """The request needs more memory than this process can have."""


def require_memory(n_bytes: float, what: str, way_out: str) -> None:
    """Raise unless ``n_bytes`` fit the machine, the container and the process's own limit."""
    if n_bytes > _ALWAYS_FITS and not _fits(int(n_bytes)):
        raise TooLargeError(
            f"{what} would need {n_bytes / 1e9:,.1f} GB, more memory than there is. {way_out}"
        )


def _fits(n_bytes: int) -> bool:
    if n_bytes > usable_memory():
        return False
    try:
        # Reserving address space touches no page, and fails at once under a ulimit.
        mmap.mmap(-1, n_bytes, access=mmap.ACCESS_COPY).close()
    except (OSError, OverflowError):
        return False
    return True
