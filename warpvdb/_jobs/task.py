"""One command on one file: check, read, compute, write."""

import dataclasses
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import warp as wp

from warpvdb._api import conversions as _conversions
from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.mesh import Mesh, checked_asset_root, read_mesh_file
from warpvdb._api.pipeline import Pipeline
from warpvdb._api.result import Result
from warpvdb._defaults import RESOLUTION
from warpvdb._errors import Error, InputError, LimitError
from warpvdb._extensions import extension_of, why_not_read
from warpvdb._io.atomic import whole_file
from warpvdb._io.meshes.side_files import watch_side_files
from warpvdb._io.paths import identity, quoted
from warpvdb._jobs.commands import COMMANDS, EXTENSIONS
from warpvdb._jobs.volumes import closed_surface
from warpvdb._runtime.intake import finite_number, one_of
from warpvdb._solid.first_run import compiling_for_surfaces
from warpvdb._surface.extract import METHODS

_CONVERSIONS: dict[str, Callable[..., Any]] = {
    "sdf": _conversions.mesh_to_sdf,
    "voxelize": _conversions.voxelize,
    "sample": _conversions.sample_sdf,
}


@dataclass(frozen=True)
class Outcome:
    source: Any
    made: Any
    facts: dict[str, Any]
    """Plain values for JSON."""
    side_files: dict[str, list[int] | None]
    """The stamp of each that was looked for."""


@dataclass(frozen=True)
class Task:
    command: str
    options: dict[str, Any]
    """Every option of the command, as plain values."""
    folder: Path | None = None
    """In a folder run, the inputs' folder. Side files may lie below it, unless the options name another."""
    drawn: bool = False
    """Whether a report will show the input."""

    @classmethod
    def checked(cls, command: Any, options: Mapping[str, Any]) -> "Task":
        defaults = COMMANDS[one_of(command, "command", tuple(COMMANDS))].defaults
        if unknown := [name for name in options if name not in defaults]:
            raise InputError(f"{command} has no option {unknown[0]!r}; its options are {', '.join(defaults)}")
        full = {**defaults, **{name: _plain(value) for name, value in options.items()}}
        if "resolution" in full and full["resolution"] is None and full["voxel_size"] is None:
            full["resolution"] = RESOLUTION
        if root := checked_asset_root(full.get("asset_root")):
            full["asset_root"] = str(root)
        if command == "remesh":
            Pipeline(**_given(_for_work(full)))
        elif command == "surface":
            finite_number(full["iso"], "iso")
            one_of(full["method"], "method", METHODS)
        elif command == "preview":
            from warpvdb._preview.solids import Camera, Canvas

            Canvas.checked(None, full["size"], None)
            Camera.checked(full["view"], full["up"], None)
            one_of(full["axis"], "axis", tuple("xyz"))
        else:
            _CONVERSIONS[command]([], **_for_work(full))  # with no mesh, it only checks its options
        return cls(command, full)

    def check_format(self, extension: str, what: str) -> None:
        known = EXTENSIONS[COMMANDS[self.command].writes]
        if extension.lower() not in known:
            raise InputError(f"{self.command} cannot write {what}; use {', '.join(known)}")

    def run(
        self,
        source: Path,
        target: Path,
        device: wp.Device,
        progress: Callable[[str], Any] | None = None,
        final_target: Path | None = None,
    ) -> Outcome:
        """`final_target` is where the output will be moved to, if `target` is a draft."""
        timings: dict[str, float] = {}

        def timed(stage: str, work: Callable[..., Any], *inputs: Any) -> Any:
            if progress:
                progress(stage)
            start = time.perf_counter()
            output = work(*inputs)
            wp.synchronize_device(device)
            timings[stage] = round(timings.get(stage, 0.0) + time.perf_counter() - start, 6)
            return output

        makes_solid = self.command in ("remesh", "sdf", "sample")
        with wp.ScopedDevice(device):
            with compiling_for_surfaces(device) if makes_solid else nullcontext():
                with watch_side_files() as side_files:
                    given = timed("read", self.read, source)
                _require_no_side_file(final_target or target, source, side_files)
                made, facts = timed("compute", self._compute, given)
            if isinstance(made, Result):
                facts |= timed("compute", _fidelity_facts, made)
                made = made.surface
            timed("write", _write, made, target)
            if target.suffix.lower() == ".npy":  # the file itself has no place for this
                grid = made if isinstance(made, Grid) else made.grid
                facts["array_origin"] = (grid.origin + grid.voxel_size * grid.bounds[0]).tolist()
        return Outcome(
            given, made, {**_sizes(given, "input_"), **_sizes(made), **facts, "timings": timings}, side_files
        )

    def read(self, source: Path) -> Any:
        root = Path(given) if (given := self.options.get("asset_root")) else self.folder
        textures = (
            self.drawn or self.command == "preview" or any(map(self.options.get, ("keep_colors", "texture_size")))
        )
        return read_file(source, COMMANDS[self.command].reads, self.options.get("name"), root, textures)

    def _compute(self, given: Any) -> tuple[Any, dict[str, Any]]:
        options = _for_work(self.options)
        facts: dict[str, Any] = {"notes": list(given.notes)} if isinstance(given, Mesh) else {}
        if self.command == "remesh":
            made = result = Pipeline(**_given(options))(given)
            counts = dataclasses.asdict(result.findings)
            facts["voxel_size"] = float(result.voxels.voxel_size[0])
            facts["notes"] = list(counts.pop("notes"))
            facts["repairs"] = dataclasses.replace(result.findings, notes=()).sentences()
            facts["findings"] = {name: _plain(count) for name, count in counts.items() if count}
        elif self.command == "surface":
            made = closed_surface(given, options["iso"], options["method"])
        elif self.command == "preview":
            names = ("axis",) if isinstance(given, Field) else ("view", "up")
            made = given.preview(size=options["size"], **{name: options[name] for name in names})
        else:
            made = _CONVERSIONS[self.command](given, **options)
        sizes = _sizes(made.surface if isinstance(made, Result) else made)
        if sizes.get("faces") == 0 or sizes.get("voxels") == 0:
            raise InputError(f"the result is empty: {self._why_empty()}")
        return made, facts

    def _why_empty(self) -> str:
        if self.options.get("offset", 0) < 0:
            return f"an offset of {self.options['offset']:g} shrinks the solid to nothing"
        if self.options.get("sign") in ("winding", "flood", "shell"):  # the others keep every face that has area
            return f"sign={self.options['sign']!r} finds nothing inside at this voxel size; try sign='auto'"
        return "nothing is inside at this voxel size"


def _require_no_side_file(target: Path, source: Path, names: Iterable[str]) -> None:
    if (existing := identity(target)) and any(identity(source.parent / name) == existing for name in names):
        raise InputError(f"{quoted(target)} is a part of the input, such as its texture; choose another output")


def _fidelity_facts(result: Result) -> dict[str, object]:
    try:
        figures = dataclasses.asdict(result.fidelity)
    except (LimitError, MemoryError):  # the surface is good, and must not fail for the sake of its check
        return {"warnings": ["The surface was too large to compare with the input; use a lower resolution for that."]}
    return {"warnings": list(figures.pop("warnings")), "fidelity": figures}


def read_file(
    path: Path, kind: str, name: str | None = None, asset_root: Path | None = None, textures: bool = True
) -> Any:
    """The Mesh, Grid or Field in a file of a kind that `EXTENSIONS` names, on the current device."""
    if extension_of(path) not in EXTENSIONS[kind]:
        problem = why_not_read(path, EXTENSIONS[kind]) if path.exists() else "no such file or directory"
        raise InputError(f"cannot read {quoted(path)}: {problem}")
    if extension_of(path) in EXTENSIONS["mesh"]:
        return read_mesh_file(path, None, asset_root, textures=textures)
    from warpvdb._api.volume_files import load

    return load(path, name=name)


def cause_of(error: Exception) -> str:
    """One line for any error."""
    text = " ".join(str(error).splitlines())
    if isinstance(error, MemoryError):
        return "the machine is out of memory; use a lower resolution or a smaller input"
    return text if isinstance(error, Error) else f"unexpected {type(error).__name__}: {text[:500]}"


def _for_work(options: dict[str, Any]) -> dict[str, Any]:
    """Without those that are about reading."""
    return {name: value for name, value in options.items() if name != "asset_root"}


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not False}


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _write(made: Any, target: Path) -> None:
    if isinstance(made, Mesh | Grid | Field):
        return made.save(target)
    with whole_file(target) as file:
        if isinstance(made, _conversions.DistanceSamples):
            np.savez(file, points=made.points.numpy(), distances=made.distances.numpy())
        else:
            made.save(file, "PNG")


def _sizes(thing: Any, prefix: str = "") -> dict[str, Any]:
    sizes: dict[str, Any] = {}
    if isinstance(thing, Mesh):
        sizes = {"vertices": thing.num_vertices, "faces": thing.num_faces}
    elif isinstance(thing, Grid | Field):
        grid = thing if isinstance(thing, Grid) else thing.grid
        sizes = {"voxels": grid.num_voxels, **({} if grid.batched else {"voxel_size": float(grid.voxel_size[0])})}
    elif isinstance(thing, _conversions.DistanceSamples):
        sizes = {"samples": thing.points.shape[0]}
    return {prefix + name: size for name, size in sizes.items()}
