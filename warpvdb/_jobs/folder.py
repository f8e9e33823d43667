"""A command on every file below a folder."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from warpvdb._api.mesh import Mesh
from warpvdb._api.types import DeviceLike, PathLike
from warpvdb._defaults import TIMEOUT
from warpvdb._errors import Error, InputError
from warpvdb._io.paths import identity, quoted
from warpvdb._jobs.history import History
from warpvdb._jobs.inputs import find_inputs
from warpvdb._jobs.ledger import Ledger, Progress, writing_in
from warpvdb._jobs.manifest import MANIFEST_NAME, Manifest, read_records
from warpvdb._jobs.plan import FolderPlan
from warpvdb._jobs.report import write_report
from warpvdb._jobs.state import State
from warpvdb._jobs.task import Task
from warpvdb._names import public

CommandName = Literal[
    "repair",
    "remesh",
    "simplify",
    "sdf",
    "voxelize",
    "surface",
    "sample",
    "encode",
    "collider",
    "reconstruct",
    "preview",
]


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
    overwrite: bool = False,
    report: bool | PathLike = False,
    ray: str | None = None,
    progress: Progress | None = None,
    **options: object,
) -> FolderRun:
    """Run a command on every file below `source`, mirroring the tree in `target`. What is up to date is skipped.

    A file that fails raises nothing: it has its cause in `target/manifest.jsonl`.

    Args:
        command: the name of one that writes files, such as "repair" or "remesh". Or your own function of a `Mesh`,
            which returns a dict of arrays or something with `.save(path)`.
            When it changes, or any Python file that it has loaded, the work is redone.
        format: the outputs' extension; by default "ply" for meshes, "png" for pictures, "vxz" for "encode",
            "glb" for "collider" and "npz" for the rest.
        device: one device or a list; by default every GPU, or the CPU if there is none.
        workers: processes for each device.
        timeout: seconds for each file. Compiling kernels does not count.
        force: also redo what is up to date.
        overwrite: also replace files that this command did not write from this input. Without it, such inputs fail.
        report: True for `target/report.html`, or a path.
        ray: the address of a Ray cluster, or "local" to start one. A connection that is open already is used instead.
        progress: called with an input's record, the number of inputs finished, and the number in all.
        options: the command's, named as in `Pipeline`, `mesh_to_sdf`, `voxelize`, `sample_sdf`,
            `training_samples` and `FlexibleDualGrid.from_mesh`. All that read meshes take `asset_root`, and most
            `normalize`, `unit` and `up`.
    """
    plan = FolderPlan.checked(
        source,
        target,
        Task.checked(command, options),
        device,
        format=format,
        workers=workers,
        timeout=timeout,
        force=force,
        overwrite=overwrite,
        report=report,
        ray=ray,
    )
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function of a record and two counts, not {progress!r}")
    return carry_out(plan, progress)


def carry_out(plan: FolderPlan, progress: Progress | None) -> FolderRun:
    start = time.perf_counter()
    inputs = find_inputs(plan.source, plan.reads, plan.target)
    if identity(plan.target / MANIFEST_NAME) in inputs.identities:
        raise InputError(f"the manifest in {quoted(plan.target)} is one of the inputs; choose another folder")
    state = State(plan.target)
    with ExitStack() as cleanup:
        with writing_in(plan.target):
            first_used = state.first_used()
            cleanup.enter_context(state.locked())
            shutil.rmtree(state.drafts, ignore_errors=True)
            state.drafts.mkdir(exist_ok=True)
            cleanup.callback(shutil.rmtree, state.drafts, ignore_errors=True)
            manifest = Manifest(plan.target / MANIFEST_NAME)
        cleanup.callback(plan.runner.close)
        try:
            ledger = Ledger(plan, inputs, manifest, History(plan, manifest, first_used), progress)
            ledger.work_through()
        except BaseException:
            with suppress(Error):
                manifest.close(manifest.names())
            raise
        manifest.close([*inputs.unreadable, *inputs.names])
        if plan.report:
            title = f"warpvdb {plan.task.command} {plan.source.name}"
            write_report(plan.report, title, plan.task.options, manifest.path, state.thumbnails)
    return FolderRun(
        done=ledger.counts["ok"],
        skipped=ledger.counts["skipped"],
        failed=ledger.counts["failed"],
        ignored=dict(inputs.ignored),
        seconds=time.perf_counter() - start,
        timings=ledger.timings,
        manifest=manifest.path,
        report=plan.report,
        doubtful=ledger.doubtful,
    )
