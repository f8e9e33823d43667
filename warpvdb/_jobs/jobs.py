"""What a worker process is asked to do, and what it answers."""

from collections.abc import Callable
from typing import Any, NamedTuple

Answer = dict[str, Any]
"""Facts about the result, or a "cause". "retry" marks a failure that other workers' use of memory may have caused,
and "unreadable" one that the input is to blame for."""

Replaceable = dict[str, list[int] | None]
"""Files by their names from the output's folder, with the stamps that they must still have."""

NOT_OURS = "is there already, and is not as this command wrote it"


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
    output_folder: str | None = None
    """OUT, in a folder run."""
    replaceable: Replaceable | None = None
    """None if any file may be replaced."""


Finish = Callable[[Job, Answer], None]


def taken(output: str, why: str) -> str:
    return f"its output {output!r} {why}; choose another folder, or replace it with --overwrite"
