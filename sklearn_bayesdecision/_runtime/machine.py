"""The cores and the memory that this process may use, under affinity and Linux control groups."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_PROCESS = Path("/proc/self")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return min([len(os.sched_getaffinity(0)), *_core_quotas()])
    return os.cpu_count() or 1


def usable_memory() -> float:
    """In bytes: the least of the machine's memory and the limits of the control groups."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for group in _control_groups("memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(limits)


@cache
def _core_quotas() -> list[int]:
    """A quota is so much processor time in each period, as ``docker run --cpus`` sets it."""
    quotas = []
    for group in _control_groups("cpu"):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        found = [number for name in files for number in _numbers(group / name)]
        if len(found) == 2 and min(found) > 0:
            quotas.append(math.ceil(found[0] / found[1]))
    return quotas


def _control_groups(controller: str) -> Iterator[Path]:
    """The folder of this process's group and of each group around it, whose limits bind too."""
    groups = {}  # by file system: version 2 has one tree, and version 1 one for each controller
    for line in _lines(_PROCESS / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _lines(_PROCESS / "mountinfo"):
        _, _, _, root, mount_point, *_, file_system, _, options = line.split(" ")
        has_controller = file_system == "cgroup2" or controller in options.split(",")
        if file_system in groups and has_controller:
            own = groups[file_system]  # a container may see only a part of the tree
            inside = own.relative_to(root) if own.is_relative_to(root) else Path()
            yield from (mount_point / group for group in (inside, *inside.parents))


def _lines(path: Path) -> list[str]:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes()).splitlines()
    return []


def _numbers(path: Path) -> list[int]:
    """The numbers in a file. There are none if it is absent, or says "max" for no limit."""
    with suppress(OSError, ValueError):
        return [int(word) for word in path.read_text().split()]
    return []
