"""What a container or a job scheduler allows this process, from Linux's control groups, versions 1 and 2.

A group's limit binds all groups below it, so the least one on the way from this process's group to the root holds.
"""

import math
from contextlib import suppress
from pathlib import Path, PurePosixPath

_MOUNT, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_NO_LIMIT = 2**62  # version 1 writes a number above this where version 2 writes "max"


def _groups(controller: str, mount: Path, membership: Path) -> list[Path]:
    """The folders of this process's group and those above it.

    A container may be told its path on the host and yet have its own group mounted as the root. The longer paths then
    do not exist, and the root is still found.
    """
    folders = [mount, mount / controller]
    with suppress(OSError, ValueError):
        for line in membership.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                root, group = mount / controller if controllers else mount, PurePosixPath(name.lstrip("/"))
                folders += [root / each for each in (group, *group.parents)]
    return list(dict.fromkeys(folders))


def cpu_quota(mount: Path = _MOUNT, membership: Path = _MEMBERSHIP) -> float:
    """How many cores' worth of time is allowed, which may be far fewer than are shown. Infinite without a limit."""
    quota = math.inf
    for group in _groups("cpu", mount, membership):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no such file, or "max"
                allowed, period = map(int, " ".join((group / name).read_text() for name in names).split())
                if allowed > 0:
                    quota = min(quota, allowed / period)
    return quota


def free_memory(mount: Path = _MOUNT, membership: Path = _MEMBERSHIP) -> float:
    """The bytes that can still be had. Cached files count as free, since the kernel drops them before it kills."""
    free = math.inf
    versions = ("memory.max", "memory.current", ""), ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
    for group in _groups("memory", mount, membership):
        for limit_file, usage_file, prefix in versions:
            with suppress(OSError, ValueError):  # no such file, or "max"
                if (limit := int((group / limit_file).read_text())) < _NO_LIMIT:
                    free = min(free, limit)
                    counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                    cached = sum(int(counts.get(prefix + name, 0)) for name in ("active_file", "inactive_file"))
                    free = min(free, max(limit - int((group / usage_file).read_text()) + cached, 0))
    return free
