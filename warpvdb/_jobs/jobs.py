"""What a worker process is asked to do, and what it answers."""

from collections.abc import Callable
from typing import Any, NamedTuple

Answer = dict[str, Any]
"""Facts about the result, or a "cause". "retry" marks a failure that other workers' use of memory may have caused."""


class Job(NamedTuple):
    name: str
    command: str
    options: dict[str, Any]
    source: str
    target: str
    drafts: str
    """A folder on the target's file system. Outputs are written there, then moved."""
    timeout: float
    thumbnails: str | None = None
    """The path of the report's pictures, without its ending."""
    only_thumbnails: bool = False
    folder: str | None = None
    """The inputs' folder, in a folder run."""
    function: str | None = None
    """The user's own, packed."""


Finish = Callable[[Job, Answer], None]
