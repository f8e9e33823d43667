"""One job inside a worker process, in two steps, between which a batch may do some of its work."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from warpvdb._api.grid import Grid
from warpvdb._api.mesh import Mesh
from warpvdb._errors import Error, InputError
from warpvdb._io.meshes.side_files import is_about_side_file
from warpvdb._io.paths import quoted, stamp
from warpvdb._jobs.delivery import deliver, move
from warpvdb._jobs.jobs import Answer, Job
from warpvdb._jobs.seals import Seal, seal_of
from warpvdb._jobs.state import State
from warpvdb._jobs.task import Taken, Task, read_file
from warpvdb._jobs.work import Rest
from warpvdb._runtime.shown import Shown

_THUMBNAIL_SIZE = 160


class UnreadableInput(InputError):
    """The input itself is to blame, and not the machine or the options."""


class Begun(NamedTuple):
    """A job whose input has been read."""

    job: Job
    taken: Taken
    stamp: list[int] | None  # these two are the input's, from before it was read
    seal: Seal | None
    warnings: list[str]  # that were logged so far


def task_of(job: Job) -> Task:
    return Task(job.command, job.options, job.function, Path(job.folder) if job.folder else None, bool(job.thumbnails))


def begin(job: Job, warnings: list[str]) -> Begun:
    task = task_of(job)
    source = Path(job.source)
    source_stamp = stamp(source)
    seal = seal_of(source) if job.output_folder else None
    try:
        taken = task.take(source)
    except OSError as error:
        raise InputError(f"cannot read {quoted(source)}: {error.strerror}") from None
    except InputError as error:
        raise UnreadableInput(str(error)) from None
    task.check_target(taken, source, Path(job.target))
    return Begun(job, taken, source_stamp, seal, warnings)


def complete(begun: Begun, rest: Rest | None, drafts: Path, written: Callable[[Answer], None]) -> Answer:
    """Computes what is left, and delivers it. The job's warnings fill meanwhile, and become its notes.

    `written` gets the answer once the output is in place, so that trouble with thumbnails cannot fail the job.
    """
    job, taken, source_stamp, seal, warnings = begun
    task = task_of(job)
    target = Path(job.target)
    draft = drafts / "output" / target.name
    try:
        shutil.rmtree(draft.parent, ignore_errors=True)
        draft.parent.mkdir(parents=True)
        outcome = task.write(taken, task.compute(taken, rest), draft, target)
        answer = {**outcome.facts, "bytes": draft.stat().st_size}
        answer["notes"] = [*answer.get("notes", ()), *(each.replace(quoted(draft), "The output") for each in warnings)]
        if lost := [each for each in warnings if is_about_side_file(each)]:
            answer["warnings"] = list(dict.fromkeys([*answer.get("warnings", ()), *lost]))
        start = time.perf_counter()
        if job.function and job.output_folder:
            from warpvdb._jobs.functions import record_code

            answer["code"] = record_code(State(Path(job.output_folder)).code)
        files = deliver(job, draft, seal)
        if job.output_folder:
            answer |= {"stamp": source_stamp, "seal": seal, "side_files": taken.side_files, "files": files}
    except OSError as error:
        raise InputError(f"cannot write {quoted(target)}: {error.strerror}") from None
    except InputError as error:
        raise InputError(str(error).replace(quoted(draft), quoted(target))) from None
    answer["timings"]["write"] = round(answer["timings"]["write"] + time.perf_counter() - start, 6)
    if job.thumbnails:
        written(answer)
        answer |= _draw(taken.given, outcome.made, job, drafts)
    return answer


def draw_only(job: Job, drafts: Path) -> Answer:
    """The report's pictures for an output that is up to date."""
    task = task_of(job)
    made = _read_back(Path(job.target), task)
    return _draw(task.read(Path(job.source))[0], made, job, drafts)


def _read_back(target: Path, task: Task) -> object:
    """An earlier output, if it is of a kind that can be drawn."""
    with suppress(Error, OSError):
        if target.suffix.lower() == ".png":
            return Image.open(target)
        if task.kind.writes != "samples":
            return read_file(target, "either")
    return None


def _draw(before: Any, after: Any, job: Job, drafts: Path) -> Answer:
    drawn = []
    for side, thing in (("before", before), ("after", after)):
        with suppress(Error, OSError):
            if isinstance(thing, Image.Image):
                picture = thing.convert("RGB").resize((_THUMBNAIL_SIZE, _THUMBNAIL_SIZE))
            elif isinstance(thing, Shown):
                framed = isinstance(before, Mesh) and isinstance(thing, Mesh | Grid) and not job.options.get("offset")
                options: dict[str, Any] = {"box": before} if framed and not job.function else {}
                options |= {"up": before.up} if isinstance(before, Mesh) and before.up and not job.function else {}
                picture = thing.preview(size=_THUMBNAIL_SIZE, **options)
            else:
                continue
            drafts.mkdir(exist_ok=True)
            picture.save(drafts / "thumbnail.jpg", quality=85)
            move(drafts / "thumbnail.jpg", Path(f"{job.thumbnails}-{side}.jpg"))
            drawn.append(side)
    return {"thumbnails": drawn}
