"""A command on every file below a folder."""

import hashlib
import os
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from warpvdb._api.mesh import Mesh
from warpvdb._api.types import DeviceLike, PathLike
from warpvdb._defaults import TIMEOUT
from warpvdb._errors import Error, InputError
from warpvdb._io.paths import as_path, identity, quoted, stamp
from warpvdb._jobs.commands import EXTENSIONS
from warpvdb._jobs.inputs import STATE_FOLDER, Inputs, find_inputs, output_name
from warpvdb._jobs.jobs import Answer, Job
from warpvdb._jobs.local import LocalRunner
from warpvdb._jobs.manifest import Manifest, Record, read_records
from warpvdb._jobs.report import write_report
from warpvdb._jobs.task import Task
from warpvdb._names import public
from warpvdb._runtime.intake import finite_number, whole_number
from warpvdb._version import __version__

CommandName = Literal["remesh", "sdf", "voxelize", "surface", "sample", "encode", "collider", "reconstruct", "preview"]
Progress = Callable[[Record, int, int], object]


@public
@dataclass(frozen=True)
class FolderRun:
    """What `process_folder` did."""

    done: int
    """Inputs that this run converted."""
    skipped: int
    """Inputs whose output was up to date."""
    failed: int
    ignored: dict[str, int]
    """How many files of each extension the command does not read."""
    seconds: float
    timings: dict[str, float]
    """Seconds that the workers together spent in "read", "compute" and "write"."""
    manifest: Path
    report: Path | None
    doubtful: int = 0
    """Of the inputs done and skipped, those whose record has `warnings`."""

    def records(self, status: str | None = None) -> Iterator[dict[str, Any]]:
        """The manifest's lines, or those whose status is "ok" or "failed"."""
        return (record for record in read_records(self.manifest) if status in (None, record["status"]))


def process_folder(
    source: PathLike,
    target: PathLike,
    command: CommandName | Callable[[Mesh], object] = "remesh",
    *,
    format: str | None = None,
    device: "DeviceLike | Sequence[DeviceLike]" = None,
    workers: int | None = None,
    timeout: float = TIMEOUT,
    force: bool = False,
    report: bool | PathLike = False,
    ray: str | None = None,
    progress: Progress | None = None,
    **options: object,
) -> FolderRun:
    """Run a command on every file below `source`, mirroring the tree in `target`. What is up to date is skipped.

    A file that fails raises nothing: it has its cause in `target/manifest.jsonl`.

    Args:
        command: "remesh", "sdf", "voxelize", "surface", "sample", "encode", "collider", "reconstruct" or "preview".
            Or your own function of a `Mesh`, which returns a dict of arrays or something with `.save(path)`.
            When it changes, the work is redone.
        format: the outputs' extension; by default "ply" for meshes, "png" for pictures, "vxz" for "encode",
            "glb" for "collider" and "npz" for the rest.
        device: one device or a list; by default every GPU, or the CPU if there is none.
        workers: processes for each device.
        timeout: seconds for each file. Compiling kernels does not count.
        force: also redo what is up to date.
        report: True for `target/report.html`, or a path.
        ray: the address of a Ray cluster, or "local" to start one. A connection that is open already is used instead.
        progress: called with an input's record, the number of inputs finished, and the number in all.
        options: the command's, named as in `Pipeline`, `mesh_to_sdf`, `voxelize`, `sample_sdf`,
            `training_samples` and `FlexibleDualGrid.from_mesh`. All that read meshes take `asset_root`, and most
            `normalize`.
    """
    plan = FolderPlan(
        source, target, Task.checked(command, options), device, format, workers, timeout, force, report, ray
    )
    return plan.run(progress)


class FolderPlan:
    """Making one checks the call and touches nothing."""

    def __init__(
        self,
        source: Any,
        target: Any,
        task: Task,
        device: Any,
        format: Any = None,
        workers: Any = None,
        timeout: Any = TIMEOUT,
        force: bool = False,
        report: Any = False,
        ray: Any = None,
    ) -> None:
        self._source, self._target = (Path(os.path.realpath(as_path(each))) for each in (source, target))
        _check_folders(self._source, self._target)
        self._task, self._force, self._state = task, force, self._target / STATE_FOLDER
        self._reads = EXTENSIONS[task.kind.reads]
        self._extension = "." + str(format or task.kind.default_format).lower().lstrip(".")
        task.check_format(self._extension, f"the format {format!r}")
        self._timeout = finite_number(timeout, "timeout", positive=True)
        self._report = _report_path(report, self._target)
        workers = None if workers is None else whole_number(workers, "workers", 1)
        if ray is None:
            self._runner: Any = LocalRunner(device, workers)
        elif isinstance(ray, str) and ray:
            from warpvdb._jobs.cluster import RayRunner

            self._runner = RayRunner(ray, device, workers)
        else:
            raise InputError(f"ray must be a cluster's address or 'local', not {ray!r}")

    def run(self, progress: Progress | None = None) -> FolderRun:
        if progress is not None and not callable(progress):
            raise InputError(f"progress must be a function of a record and two counts, not {progress!r}")
        start, inputs = time.perf_counter(), find_inputs(self._source, self._reads, self._target)
        self._progress, self._total = progress, len(inputs.names) + len(inputs.unreadable)
        self._counts: Counter[str] = Counter()
        self._doubtful = 0
        self._input_files = {identity(self._source / name) for name in inputs.names} - {None}
        self._replaced: dict[str, tuple[Record, list[int] | None]] = {}  # by input: its last good line and output
        if identity(self._target / "manifest.jsonl") in self._input_files:
            raise InputError(f"the manifest in {quoted(self._target)} is one of the inputs; choose another folder")
        self._timings = dict.fromkeys(("read", "compute", "write"), 0.0)
        with self._writing():
            self._state.mkdir(parents=True, exist_ok=True)
            lock = open(self._state / "lock", "ab")
        with lock:
            _take(lock, self._target)
            self._work_through(inputs)
            if self._report:
                title = f"warpvdb {self._task.command} {self._source.name}"
                write_report(self._report, title, self._task.options, self._manifest.path, self._thumbnails)
        done, skipped, failed = (self._counts[name] for name in ("ok", "skipped", "failed"))
        seconds, manifest = time.perf_counter() - start, self._manifest.path
        ignored = dict(inputs.ignored)
        return FolderRun(done, skipped, failed, ignored, seconds, self._timings, manifest, self._report, self._doubtful)

    def _work_through(self, inputs: Inputs) -> None:
        drafts, crowded = self._state / "drafts", []

        def finish_or_defer(job: Job, answer: Answer) -> None:
            if answer.get("retry"):
                crowded.append(job)
            else:
                self._finish(job, answer)

        with self._writing():
            shutil.rmtree(drafts, ignore_errors=True)
            drafts.mkdir(exist_ok=True)
            self._manifest = Manifest(self._target / "manifest.jsonl")
        try:
            for name, cause in inputs.unreadable.items():
                self._note({"input": name, "status": "failed", "output": None, "cause": cause})
            self._runner.run(self._jobs(inputs.names, drafts), finish_or_defer)
            if crowded:
                self._runner.run(crowded, self._finish, alone=True)
        except BaseException:
            with suppress(Error):
                self._manifest.close(self._manifest.names())
            raise
        else:
            self._manifest.close([*inputs.unreadable, *inputs.names])
        finally:
            self._runner.close()
            shutil.rmtree(drafts, ignore_errors=True)

    def _jobs(self, names: list[str], drafts: Path) -> Iterator[Job]:
        task = self._task
        for name in names:
            output, line = output_name(name, self._extension, self._reads), self._manifest.get(name) or {}
            if identity(self._target / output) in self._input_files:
                cause = f"its output {output!r} would replace an input, which a link leads to; choose another folder"
                self._note({"input": name, "status": "failed", "output": None, "cause": cause})
                continue
            old = line.get("kept", line)
            current = not self._force and self._is_current(old, output)
            if current and old is not line:
                self._add(old)
            if current and (not self._report or "thumbnails" in old):
                self._count("skipped", old)
                continue
            if not current and old.get("status") == "ok":
                self._replaced[name] = old, stamp(self._target / output)
                self._retire(old)
            paths = str(self._source / name), str(self._target / output), str(drafts)
            thumbnails = str(self._thumbnails(name)) if self._report else None
            yield Job(
                name,
                task.command,
                task.options,
                *paths,
                self._timeout,
                thumbnails,
                current,
                str(self._source),
                task.function,
            )

    def _is_current(self, old: Record, output: str) -> bool:
        # A line from an earlier release lacks the options that came later.
        old = old | {"options": {**self._task.kind.defaults, **old.get("options", {})}}
        return all(old.get(key) == value for key, value in self._recipe().items()) and self._still_holds(old, output)

    def _still_holds(self, old: Record, output: str) -> bool:
        """Whether a line's output is there, and was made from the input as it is now."""
        if old.get("status") != "ok" or old.get("output") != output:
            return False
        source, made = self._source / old["input"], stamp(self._target / output)
        return (
            old.get("stamp") == stamp(source)
            and made is not None
            and made[0] == old.get("bytes")
            and all(stamp(source.parent / name) == was for name, was in old.get("side_files", {}).items())
        )

    def _retire(self, old: Record) -> None:
        """Before an output is replaced, its line must stop vouching for it: the run may die before the new line."""
        self._add({"input": old["input"], "status": "stale", "output": old.get("output"), "cause": None})

    def _finish(self, job: Job, answer: Answer) -> None:
        old, output = self._manifest.get(job.name) or {}, output_name(job.name, self._extension, self._reads)
        if job.only_thumbnails:
            return self._note({**old, "thumbnails": answer.get("thumbnails", [])}, "skipped")
        answer.pop("retry", None)
        good, was = self._replaced.pop(job.name, ({}, None))
        record = {"input": job.name, "status": "ok", "output": output, "cause": None, **answer, **self._recipe()}
        if "cause" in answer:
            cause = answer["cause"].replace(repr(job.source), "it")  # the record names it
            record |= {"status": "failed", "output": None, "cause": cause}
            if good and self._still_holds(good, output) and stamp(Path(job.target)) == was:
                record["kept"] = good
            elif good and good["output"] == output:  # it was made from what the input used to be
                with suppress(OSError):
                    os.unlink(job.target)
        for stage, seconds in answer.get("timings", {}).items():
            self._timings[stage] += seconds
        self._note(record)

    def _add(self, record: Record) -> None:
        with self._writing():
            self._manifest.add(record)

    def _note(self, record: Record, counted_as: str | None = None) -> None:
        self._add(record)
        self._count(counted_as or record["status"], record)

    def _count(self, counted_as: str, record: Record) -> None:
        self._counts[counted_as] += 1
        self._doubtful += bool(record.get("warnings"))
        if self._progress:
            self._progress(record, self._counts.total(), self._total)

    def _recipe(self) -> Record:
        return {"command": self._task.command, "options": self._task.options, "version": __version__}

    def _thumbnails(self, name: str) -> Path:
        digest = hashlib.sha256(os.fsencode(name)).hexdigest()
        return self._state / "thumbnails" / digest[:2] / digest[2:24]

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Error(
                f"cannot write in {quoted(self._target)}: {error.strerror}; a rerun goes on from here"
            ) from None


def _check_folders(source: Path, target: Path) -> None:
    if not os.path.isdir(source):
        raise InputError(f"there is no folder {quoted(source)}")
    if os.path.exists(target) and not os.path.isdir(target):
        raise InputError(f"{quoted(target)} is a file; where the input is a folder, the output is a folder")
    if source.is_relative_to(target) and os.path.exists(source / source.relative_to(target)):
        raise InputError(f"outputs in {quoted(target)} would land among the inputs; choose another output folder")


def _report_path(report: Any, target: Path) -> Path | None:
    if report is None or isinstance(report, bool):
        return target / "report.html" if report else None
    path = Path(os.path.realpath(as_path(report)))
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report's name must end in .html, not {quoted(as_path(report))}")
    if path.parent != target and not os.path.isdir(path.parent):
        raise InputError(f"cannot write {quoted(path)}: there is no folder {quoted(path.parent)}")
    return path


def _take(lock: Any, target: Path) -> None:
    """The system lets go of the lock when this process ends, however it ends."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error(f"another run is writing to {quoted(target)}; wait for it, or choose another folder") from None
        except OSError:
            pass  # a file system without locks
