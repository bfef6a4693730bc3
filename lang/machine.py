"""Find how many processors and how much memory this process may use, also in a container.

Linux limits a container through its control group, and through each group above that one. A group
is a folder of small files: one tree of them in version 2, and one for each resource in version 1.
"""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def usable_cpus() -> int:
    """Count the CPUs that the process may run on, but no more than its quota can keep busy."""
    found = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    for group in _groups("cpu"):
        match _numbers(group, "cpu.max") or _numbers(
            group, "cpu.cfs_quota_us", "cpu.cfs_period_us"
        ):
            case [quota, period]:
                found.append(math.ceil(quota / period))
    return min(filter(None, found), default=1)


def usable_memory() -> int | None:
    """Return the least of the machine's memory and the container's and the process's limits.

    The result is None on Windows, which has none of these ways to ask.
    """
    if sys.platform == "win32":
        return None
    import resource

    found = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        if (allowed := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            found.append(allowed)
    for group in _groups("memory"):
        found += _numbers(group, "memory.max") + _numbers(group, "memory.limit_in_bytes")
    return min(found)


def _groups(resource: str) -> Iterator[Path]:
    """Yield each control group's folder that may limit this resource. Some will not exist."""
    # A container often sees its own group at the top, whatever path the membership file names.
    yield from (_GROUPS, _GROUPS / resource)
    with suppress(OSError, ValueError):
        for line in _MEMBERSHIP.read_text("utf-8").splitlines():
            _, resources, path = line.split(":", 2)
            if not resources or resource in resources.split(","):
                own = PurePosixPath(path.lstrip("/"))
                top = _GROUPS / resource if resources else _GROUPS
                yield from (top / each for each in (own, *own.parents))


def _numbers(group: Path, *files: str) -> list[int]:
    """Read the numbers in these files. Return [] if a file is missing, or says `max` or -1."""
    try:
        found = [int(word) for name in files for word in (group / name).read_bytes().split()]
    except (OSError, ValueError):
        return []
    return found if all(each > 0 for each in found) else []
