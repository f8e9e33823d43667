"""What a parsed call does. Each action is prepared first: an error there is a wrong call, and no work was done."""

import argparse
import dataclasses
import json
import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import warp as wp

from warpvdb._api.mesh import checked_asset_root
from warpvdb._cli import summaries
from warpvdb._cli.parser import FOLDER_FLAGS
from warpvdb._cli.terminal import Terminal
from warpvdb._errors import Error, InputError
from warpvdb._io.meshes.frames import Frame
from warpvdb._io.paths import as_path, identity, quoted
from warpvdb._jobs.bodies import check_robot, is_robot
from warpvdb._jobs.commands import COMMANDS, EXTENSIONS
from warpvdb._jobs.task import Task, cause_of, read_file
from warpvdb._runtime.devices import choose_device, cpu_threads
from warpvdb._runtime.intake import finite_number

if TYPE_CHECKING:
    from warpvdb._jobs.plan import FolderPlan

_STAGES = ("read", "compute", "write")
Action = Callable[[], int]


def act(call: argparse.Namespace, terminal: Terminal) -> int:
    status = 2
    try:
        action = _prepare(call, terminal)
        status = 1
        return action()
    except BrokenPipeError:
        raise
    except Exception as error:
        if os.environ.get("WARPVDB_TRACEBACK"):
            raise
        cause = cause_of(error)
        source = quoted(Path(call.source))
        unnamed = status == 1 and source not in cause and not os.path.isdir(call.source) and call.command != "compare"
        terminal.complain(f"{source}: {cause}" if unnamed else cause)
        terminal.result({"input": call.source, "status": "failed", "cause": cause}, [])
        return status


def _prepare(call: argparse.Namespace, terminal: Terminal) -> Action:
    cpu_threads()  # checks WARPVDB_THREADS
    if "" in (call.source, vars(call).get("target")):
        raise InputError("a path must not be empty")
    source = as_path(call.source)
    given = vars(call)
    if call.command == "info":
        device = choose_device(call.device)
        root = checked_asset_root(given.get("asset_root")) or (source if os.path.isdir(source) else None)
        meant = Frame.checked(given.get("unit"), given.get("up"))
        return lambda: _info(source, given.get("name"), root, meant, device, terminal)
    if call.command == "compare":
        return _prepare_comparison(source, as_path(call.target), call.within, choose_device(call.device), terminal)
    if call.command == "simplify" and (key := next(filter(given.get, ("max_faces", "ratio")), None)):
        return _prepare_levels(call, key, terminal)
    return _prepare_conversion(call, terminal)


def _prepare_levels(call: argparse.Namespace, key: str, terminal: Terminal) -> Action:
    """One conversion for each value of the option `key`, each to a file or a folder of its own."""
    values = vars(call)[key]
    target = as_path(call.target)
    actions = []
    for level, value in enumerate(values, 1):
        folder = os.path.isdir(call.source)
        own = f"{os.path.abspath(target)}_lod{level}" if folder else target.with_stem(f"{target.stem}_lod{level}")
        changes = {key: value, "target": str(own)} if len(values) > 1 else {key: value}
        actions.append(_prepare_conversion(argparse.Namespace(**vars(call) | changes), terminal))
    return lambda: max(action() for action in actions)


def _prepare_conversion(call: argparse.Namespace, terminal: Terminal) -> Action:
    source = as_path(call.source)
    given = vars(call)
    task = Task.checked(call.command, {name: given[name] for name in COMMANDS[call.command].defaults if name in given})
    target = as_path(call.target)
    settings = {name: given[name] for name in FOLDER_FLAGS if name in given}
    if os.path.isdir(source):
        from warpvdb._jobs.plan import FolderPlan

        plan = FolderPlan.checked(source, target, task, call.device, **settings)
        return lambda: _convert_folder(plan, terminal)
    if not os.path.lexists(source) and (not target.suffix or os.path.isdir(target)):
        return lambda: _fail(f"there is no file or folder {quoted(source)}")
    timeout = finite_number(settings.pop("timeout"), "timeout", positive=True) if "timeout" in settings else None
    if settings:
        raise InputError(f"--{next(iter(settings))} is for folders, and {quoted(source)} is not one")
    _check_target(task, source, target)
    device = choose_device(call.device)
    return lambda: _convert_file(task, source, target, device, timeout, terminal)


def _prepare_comparison(
    source: Path, surface: Path, within: float | None, device: wp.Device, terminal: Terminal
) -> Action:
    from warpvdb._api.compare import checked_within, compare

    checked_within(within)
    for path in (source, surface):
        if os.path.isdir(path):
            raise InputError(
                f"{quoted(path)} is a folder; compare takes two files, and a folder run's manifest has the same figures"
            )

    def action() -> int:
        with wp.ScopedDevice(device):
            found = dataclasses.asdict(compare(read_file(source, "mesh"), read_file(surface, "mesh"), within=within))
        facts = {"input": str(source), "surface": str(surface), "status": "ok", **found, "device": device.alias}
        terminal.result(facts, summaries.of_comparison(str(source), str(surface), found), wanted=True)
        return 0

    return action


def _fail(cause: str) -> NoReturn:
    raise InputError(cause)


def _check_target(task: Task, source: Path, target: Path) -> None:
    if os.path.isdir(target):
        raise InputError(f"{quoted(target)} is a folder; where the input is a file, the output is a file")
    task.check_format(target.suffix, quoted(target))
    if is_robot(task.command, source):
        check_robot(task.options, target)
    if not os.path.isdir(target.parent):
        raise InputError(f"cannot write {quoted(target)}: there is no folder {quoted(target.parent)}")
    if os.path.exists(source) and identity(source) == identity(target):
        raise InputError(f"{quoted(target)} is the input; choose another name for the output")


def _convert_file(
    task: Task, source: Path, target: Path, device: wp.Device, timeout: float | None, terminal: Terminal
) -> int:
    if timeout is None:
        facts = task.run(source, target, device, lambda stage: terminal.progress(_STAGES.index(stage), 3, stage)).facts
    else:
        facts = _run_in_worker(task, source, target, device, timeout)
    facts = {"input": str(source), "status": "ok", "output": str(target), **facts, "device": device.alias}
    terminal.result(facts, summaries.of_file(facts))
    return 0


def _run_in_worker(task: Task, source: Path, target: Path, device: wp.Device, timeout: float) -> dict[str, Any]:
    """Only a process can be stopped in the middle of a kernel."""
    from warpvdb._jobs.jobs import Job
    from warpvdb._jobs.worker import Worker

    worker = Worker(device.alias, cpu_threads(), 1, logging.getLogger("warpvdb").warning)
    try:
        drafts = tempfile.TemporaryDirectory(prefix=".warpvdb-", dir=target.parent)
    except OSError as error:
        raise InputError(f"cannot write {quoted(target)}: {error.strerror}") from None
    with drafts:
        try:
            job = Job("", task.command, task.options, str(source), str(target), drafts.name, timeout)
            ((_, answer),) = worker.run([job])
        finally:
            worker.stop()
    if "cause" in answer:
        raise Error(answer["cause"])
    return {key: value for key, value in answer.items() if key not in ("bytes", "seconds")}


def _convert_folder(plan: "FolderPlan", terminal: Terminal) -> int:
    from warpvdb._jobs.folder import carry_out

    def progress(record: dict[str, Any], finished: int, total: int) -> None:
        if record["status"] == "failed":
            terminal.complain(f"{record['input']!r}: {record['cause']}")
        terminal.progress(finished, total)

    run = carry_out(plan, progress)
    facts = {"status": "failed" if run.failed else "ok", **dataclasses.asdict(run)}
    facts |= {"manifest": str(run.manifest), "report": run.report and str(run.report)}
    terminal.result(facts, summaries.of_folder(facts))
    return int(run.failed > 0)


def _info(
    source: Path, name: str | None, asset_root: Path | None, meant: Frame, device: wp.Device, terminal: Terminal
) -> int:
    from warpvdb._cli.info import describe
    from warpvdb._jobs.inputs import find_inputs

    def look(path: Path) -> tuple[dict[str, Any], list[str]]:
        with wp.ScopedDevice(device):
            facts, lines = describe(read_file(path, "either", name, asset_root, meant=meant))
        return {"input": str(path), "status": "ok", **facts}, [f"{path}: {lines[0]}", *lines[1:]]

    if not os.path.isdir(source):
        terminal.result(*look(source), wanted=True)
        return 0
    inputs = find_inputs(source, EXTENSIONS["either"])
    status = 0
    for number, each in enumerate([*inputs.unreadable, *inputs.names]):
        try:
            facts, lines = _fail(inputs.unreadable[each]) if each in inputs.unreadable else look(source / each)
        except Exception as error:
            facts = {"input": str(source / each), "status": "failed", "cause": cause_of(error)}
            lines = []
            status = 1
            cause = facts["cause"]
            terminal.complain(cause if quoted(source / each) in cause else f"{each!r}: {cause}")
        if terminal.as_json:
            print("," if number else "[", json.dumps(facts), sep="")
        else:
            terminal.result(facts, lines, wanted=True)
    if terminal.as_json:
        print("]")
    return status
