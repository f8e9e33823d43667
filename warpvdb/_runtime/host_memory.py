"""Whether work fits the machine's memory. It loads no Warp, so that a process that only reads files starts quickly."""

import psutil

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


def free_host_memory() -> float:
    return min(psutil.virtual_memory().available, cgroups.free_memory())


def require_host_memory(nbytes: int, what: str) -> None:
    """Refuse work that cannot fit, before it starts."""
    if nbytes >= WORTH_ASKING:
        require_room(nbytes, free_host_memory(), "cpu", what)
