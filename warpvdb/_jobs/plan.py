"""The call of a folder run, checked. Making a plan touches nothing."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from warpvdb._defaults import TIMEOUT
from warpvdb._errors import InputError
from warpvdb._io.paths import as_path, quoted
from warpvdb._jobs.commands import EXTENSIONS
from warpvdb._jobs.inputs import output_name
from warpvdb._jobs.jobs import Finish, Job
from warpvdb._jobs.local import LocalRunner
from warpvdb._jobs.report import is_report
from warpvdb._jobs.task import Task
from warpvdb._runtime.intake import finite_number, flag, whole_number


class Runner(Protocol):
    def run(self, jobs: Iterable[Job], finish: Finish, most_files: int, alone: bool = False) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class FolderPlan:
    source: Path
    target: Path
    task: Task
    runner: Runner
    extension: str
    timeout: float
    force: bool
    overwrite: bool
    report: Path | None

    @classmethod
    def checked(
        cls,
        source: object,
        target: object,
        task: Task,
        device: object,
        *,
        format: object = None,
        workers: object = None,
        timeout: object = TIMEOUT,
        force: object = False,
        overwrite: object = False,
        report: object = False,
        ray: object = None,
    ) -> FolderPlan:
        real_source = Path(os.path.realpath(as_path(source)))
        real_target = Path(os.path.realpath(as_path(target)))
        _check_folders(real_source, real_target)
        extension = "." + str(format or task.default_format).lower().lstrip(".")
        task.check_format(extension, f"the format {format!r}")
        page = _report_path(report, real_target)
        if page and not overwrite and os.path.lexists(page) and not is_report(page):
            raise InputError(f"{quoted(page)} is not a report of warpvdb; name another file, or give --overwrite")
        return cls(
            source=real_source,
            target=real_target,
            task=task,
            runner=_runner(ray, device, None if workers is None else whole_number(workers, "workers", 1)),
            extension=extension,
            timeout=finite_number(timeout, "timeout", positive=True),
            force=bool(force),
            overwrite=flag(overwrite, "overwrite"),
            report=page,
        )

    @property
    def reads(self) -> tuple[str, ...]:
        return EXTENSIONS[self.task.kind.reads]

    def output_of(self, name: str) -> str:
        return output_name(name, self.extension, self.reads)


def _runner(ray: object, device: object, workers: int | None) -> Runner:
    if ray is None:
        return LocalRunner(device, workers)
    if not isinstance(ray, str) or not ray:
        raise InputError(f"ray must be a cluster's address or 'local', not {ray!r}")
    from warpvdb._jobs.cluster import RayRunner

    return RayRunner(ray, device, workers)


def _check_folders(source: Path, target: Path) -> None:
    if not os.path.isdir(source):
        raise InputError(f"there is no folder {quoted(source)}")
    if os.path.exists(target) and not os.path.isdir(target):
        raise InputError(f"{quoted(target)} is a file; where the input is a folder, the output is a folder")
    if source.is_relative_to(target) and os.path.exists(source / source.relative_to(target)):
        raise InputError(f"outputs in {quoted(target)} would land among the inputs; choose another output folder")


def _report_path(report: object, target: Path) -> Path | None:
    if report is None or isinstance(report, bool):
        return target / "report.html" if report else None
    path = Path(os.path.realpath(as_path(report)))
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report's name must end in .html, not {quoted(as_path(report))}")
    if path.parent != target and not os.path.isdir(path.parent):
        raise InputError(f"cannot write {quoted(path)}: there is no folder {quoted(path.parent)}")
    return path
