"""Whether work fits the machine's memory. It loads no Warp, so that a process that only reads files starts quickly."""

import math
import os
from pathlib import Path

from warpvdb._errors import LimitError
from warpvdb._runtime import cgroups

WORTH_ASKING = 2**28  # bytes; below this, asking the system costs more than it can save


class MemoryLimitError(LimitError):
    """The same work may fit when less else is running."""


def require_room(nbytes: int, room: float, holder: object, what: str) -> None:
    if nbytes > room:
        raise MemoryLimitError(
            f"{what} needs {nbytes / 2**30:,.1f} GiB and {holder} has {room / 2**30:,.1f} GiB; "
            "use a lower resolution or a smaller input"
        )


def require_host_memory(nbytes: int, what: str) -> None:
    """Refuse work that cannot fit, before it starts."""
    if nbytes >= WORTH_ASKING:
        require_room(nbytes, min(_available(), cgroups.free_memory()), "cpu", what)


def _available() -> float:
    try:
        lines = Path("/proc/meminfo").read_text().splitlines()
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("MemAvailable"))
    except (OSError, StopIteration):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
