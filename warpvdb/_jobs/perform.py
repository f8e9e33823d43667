"""One job inside a worker process."""

import errno
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import warp as wp
from PIL import Image

from warpvdb._api.grid import Grid
from warpvdb._api.mesh import Mesh
from warpvdb._errors import Error, InputError
from warpvdb._io.atomic import whole_file
from warpvdb._io.paths import quoted, stamp
from warpvdb._jobs.commands import COMMANDS
from warpvdb._jobs.jobs import Answer, Job
from warpvdb._jobs.task import Task, read_file

_THUMBNAIL_SIZE = 160


def perform(
    job: Job, drafts: Path, device: wp.Device, warnings: list[str], written: Callable[[Answer], None]
) -> Answer:
    """`warnings` fills while the job runs, and they become its notes.

    `written` gets the answer once the output is in place, so that trouble with thumbnails cannot fail the job.
    """
    task = Task(job.command, job.options, Path(job.folder) if job.folder else None, bool(job.thumbnails))
    source, target = Path(job.source), Path(job.target)
    if job.only_thumbnails:
        written({})
        with wp.ScopedDevice(device):
            made = read_file(target, "either") if COMMANDS[job.command].writes in ("surface", "grid", "field") else None
            return _draw(task.read(source), Image.open(target) if job.command == "preview" else made, job, drafts)

    source_stamp, draft = stamp(source), drafts / "output" / target.name
    try:
        shutil.rmtree(draft.parent, ignore_errors=True)
        draft.parent.mkdir(parents=True)
        outcome = task.run(source, draft, device, final_target=target)
        answer = {
            **outcome.facts,
            "bytes": draft.stat().st_size,
            "stamp": source_stamp,
            "side_files": outcome.side_files,
        }
        answer["notes"] = [*answer.get("notes", ()), *(each.replace(quoted(draft), "The output") for each in warnings)]
        start = time.perf_counter()
        for companion in set(draft.parent.iterdir()) - {draft}:  # named by their content, so one that exists is equal
            if not (target.parent / companion.name).exists():
                _move(companion, target.parent / companion.name)
        _move(draft, target)
    except OSError as error:
        raise InputError(f"cannot write {quoted(target)}: {error.strerror}") from None
    except InputError as error:
        raise InputError(str(error).replace(quoted(draft), quoted(target))) from None
    answer["timings"]["write"] = round(answer["timings"]["write"] + time.perf_counter() - start, 6)
    if job.thumbnails:
        written(answer)
        answer |= _draw(outcome.source, outcome.made, job, drafts)
    return answer


def _move(draft: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.replace(draft, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with open(draft, "rb") as original, whole_file(target) as copy:  # a mount point inside the output folder
            shutil.copyfileobj(original, copy)


def _draw(before: Any, after: Any, job: Job, drafts: Path) -> Answer:
    drawn = []
    for side, thing in (("before", before), ("after", after)):
        with suppress(Error, OSError):
            if isinstance(thing, Image.Image):
                picture = thing.resize((_THUMBNAIL_SIZE, _THUMBNAIL_SIZE))
            elif hasattr(thing, "preview"):
                framed = isinstance(before, Mesh) and isinstance(thing, Mesh | Grid) and not job.options.get("offset")
                picture = thing.preview(size=_THUMBNAIL_SIZE, **({"box": before} if framed else {}))
            else:
                continue
            drafts.mkdir(exist_ok=True)
            picture.save(drafts / "thumbnail.jpg", quality=85)
            _move(drafts / "thumbnail.jpg", Path(f"{job.thumbnails}-{side}.jpg"))
            drawn.append(side)
    return {"thumbnails": drawn}
