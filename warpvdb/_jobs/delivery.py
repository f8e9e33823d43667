"""Moving a job's finished drafts into their places."""

import errno
import os
import shutil
from pathlib import Path

from warpvdb._errors import InputError
from warpvdb._io.atomic import whole_file
from warpvdb._io.paths import stamp
from warpvdb._jobs.jobs import NOT_OURS, Job, taken
from warpvdb._jobs.seals import Seal, digest_of, is_remnant, seal_of
from warpvdb._jobs.state import State, add_receipt


def deliver(job: Job, draft: Path, input_seal: Seal | None) -> dict[str, Seal | None]:
    """The files beside the draft, and then the draft. Gives their seals, by their names from the output's folder.

    Nothing is moved unless all may be, and each is on the disk before it has its name.
    """
    folder = Path(job.target).parent
    companions = sorted(path for path in draft.parent.rglob("*") if path.is_file() and path != draft)
    drafts = {path.relative_to(draft.parent).as_posix(): path for path in (*companions, draft)}
    digests = {name: digest_of(path) for name, path in drafts.items()}
    # Models share a companion that has the same content. Replacing it would only make them check it again.
    moving = [name for name, path in drafts.items() if path == draft or digest_of(folder / name) != digests[name]]
    for name in moving:
        if not _may_replace(job, name, folder / name, drafts[name]):
            raise InputError(taken(name, NOT_OURS))
        with open(drafts[name], "r+b") as file:
            os.fsync(file.fileno())
    if job.output_folder:
        _leave_receipt(
            job, Path(job.output_folder), input_seal, {name: seal_of(drafts[name], digests[name]) for name in drafts}
        )
    for name in moving:
        move(drafts[name], folder / name)
    return {name: seal_of(folder / name, digest) for name, digest in digests.items()}


def _may_replace(job: Job, name: str, path: Path, draft: Path) -> bool:
    if job.replaceable is None or not os.path.lexists(path):
        return True
    is_own = name in job.replaceable and job.replaceable[name] == stamp(path, with_change_time=True)
    return is_own or is_remnant(path, draft)


def _leave_receipt(job: Job, target: Path, input_seal: Seal | None, files: dict[str, Seal | None]) -> None:
    output = Path(job.target).relative_to(target).as_posix()
    record = {
        "input": job.name,
        "status": "ok",
        "output": output,
        "command": job.command,
        "options": {"function": job.options.get("function")},
        "source": job.folder,
        "seal": input_seal,
        "files": files,
    }
    add_receipt(State(target).receipt(output), record)


def move(draft: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.replace(draft, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with open(draft, "rb") as original, whole_file(target) as copy:  # a mount point inside the output folder
            shutil.copyfileobj(original, copy)
            copy.flush()
            os.fsync(copy.fileno())
