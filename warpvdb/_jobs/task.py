"""One command on one file: check, read, compute, write."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from warpvdb._api.collider import Collider
from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.mesh import Mesh, checked_asset_root, read_mesh_file
from warpvdb._api.points import load_points
from warpvdb._api.result import Result
from warpvdb._defaults import COLLIDER_RESOLUTION, RESOLUTION, UNIT_BOUNDS
from warpvdb._errors import Error, InputError
from warpvdb._extensions import extension_of, why_not_read
from warpvdb._fidelity.comparison import COMPARING
from warpvdb._io.bodies.files import MODEL_FORMATS
from warpvdb._io.meshes.frames import LAID_DOWN, SIMULATOR, UNKNOWN, Frame
from warpvdb._io.meshes.side_files import is_about_side_file
from warpvdb._io.meshes.side_paths import watch_side_files
from warpvdb._io.paths import identity, quoted
from warpvdb._jobs.bodies import RobotColliders, check_body, is_robot, read_robot
from warpvdb._jobs.commands import COMMANDS, EXTENSIONS, FUNCTION, READING_OPTIONS, Command
from warpvdb._jobs.outputs import sizes_of, write_dense, write_output
from warpvdb._jobs.work import WORK, Facts, Made, Options, Rest, facts_of, plain
from warpvdb._limits import POINTS_KEPT
from warpvdb._runtime.intake import flag, one_of
from warpvdb._solid.first_run import compiling_for_surfaces
from warpvdb._solid.lattice import Spacing

_KEEP_TEXTURES = ("simplify", "preview", "collider", "function")
_TEXTURED = ("keep_colors", "texture_size", "materials")  # the options that look at an input's images


class Taken(NamedTuple):
    """An input that has been read."""

    given: Any
    back: np.ndarray | None
    """The matrix back, if it was normalized."""
    side_files: dict[str, list[int] | None]
    """The stamp of each that was looked for."""
    timings: dict[str, float]


class Outcome(NamedTuple):
    made: Any
    facts: Facts


@dataclass(frozen=True)
class Task:
    command: str
    options: Options
    """Every option of the command."""
    function: str | None = None
    """The user's own, packed, if the command is "function"."""
    folder: Path | None = None
    """In a folder run, the inputs' folder. Side files may lie below it, unless the options name another."""
    drawn: bool = False
    """Whether a report will show the input."""

    @classmethod
    def checked(cls, command: object, options: Mapping[str, object]) -> "Task":
        if callable(command):
            from warpvdb._jobs import functions

            own = _with_defaults("a function", FUNCTION, options)
            packed = functions.packed(command)
            own |= {"function": functions.name_of(command), "fingerprint": functions.fingerprint(command)}
            return cls("function", own, packed)
        name = one_of(command, "command", tuple(COMMANDS))
        full = _with_defaults(name, COMMANDS[name], options)
        unsized = "resolution" in full and full["resolution"] is None and full.get("voxel_size") is None
        if unsized and name == "collider":
            full["resolution"] = COLLIDER_RESOLUTION
        elif unsized and (full.get("tolerance") is None or name == "reconstruct"):
            full["resolution"] = RESOLUTION
        if name in ("sdf", "voxelize") and full["normalize"] and full["bounds"] is None:
            full["bounds"] = list(UNIT_BOUNDS)
        WORK[name].check(_for_work(name, full))
        return cls(name, full)

    @property
    def kind(self) -> Command:
        return FUNCTION if self.function else COMMANDS[self.command]

    @property
    def default_format(self) -> str:
        """Of a folder's outputs. Only glTF holds all that is baked."""
        return ".glb" if self.options.get("texture_size") else self.kind.default_format

    @property
    def takes_batches(self) -> bool:
        return not self.function and WORK[self.command].batch is not None

    @property
    def _meant(self) -> Frame:
        """What the user says that the input's numbers mean."""
        return Frame(self.options["unit"], self.options["up"]) if "unit" in self.options else UNKNOWN

    @property
    def _needs_textures(self) -> bool:
        repairs = self.command == "repair" or (self.command == "remesh" and self.options["tolerance"] is not None)
        return repairs or self.command in _KEEP_TEXTURES or any(map(self.options.get, _TEXTURED))

    def check_format(self, extension: str, what: str) -> None:
        if self.function:
            if not extension[1:].isalnum():
                raise InputError(f"{what} must be one extension, such as 'npz'")
        elif extension.lower() not in (known := EXTENSIONS[self.kind.writes]):
            raise InputError(f"{self.command} cannot write {what}; use {', '.join(known)}")

    def run(
        self, source: Path, target: Path, device: wp.Device, progress: Callable[[str], object] | None = None
    ) -> Outcome:
        """All the steps below, for one file."""
        progress = progress or (lambda _: None)
        with self.on(device):
            progress("read")
            taken = self.take(source)
            self.check_target(taken, source, target)
            progress("compute")
            made = self.compute(taken)
            progress("write")
            return self.write(taken, made, target, target)

    @contextmanager
    def on(self, device: wp.Device) -> Iterator[None]:
        """The steps run within this."""
        makes_solid = "sign" in self.options and self.command != "voxelize"
        afterwards = COMPARING if self.command == "remesh" else ""
        with wp.ScopedDevice(device), compiling_for_surfaces(device, afterwards) if makes_solid else nullcontext():
            yield

    def take(self, source: Path) -> Taken:
        timings = dict.fromkeys(("read", "compute", "write"), 0.0)
        with _timing("read", timings), watch_side_files() as side_files:
            given, back = self.read(source)
        return Taken(given, back, side_files, timings)

    def check_target(self, taken: Taken, source: Path, target: Path) -> None:
        """What would refuse the output afterwards."""
        _require_no_side_file(target, source, taken.side_files)
        if self.command == "collider" and isinstance(taken.given, Mesh):
            check_body(taken.given, self.options, target)

    def compute_batch(self, batch: Sequence[Taken]) -> list[Rest]:
        """For a task that `takes_batches`. Each input gets an equal share of the time."""
        work = WORK[self.command].batch
        assert work is not None
        with _timing("compute", *(taken.timings for taken in batch)):
            return work([taken.given for taken in batch], _for_work(self.command, self.options))

    def compute(self, taken: Taken, rest: Rest | None = None) -> Made:
        """`rest` is what a batch left to do for this input."""
        with _timing("compute", taken.timings):
            if rest is not None:
                made = rest()
            elif self.function:
                made = self._call(taken.given)
            else:
                made = WORK[self.command].compute(taken.given, _for_work(self.command, self.options))
            return self._checked(made.thing, made.facts, taken.given, taken.back)

    def write(self, taken: Taken, made: Made, target: Path, final_target: Path) -> Outcome:
        """`final_target` is where the output will be moved to, if `target` is a draft."""
        with _timing("write", taken.timings):
            facts = made.facts | self._write(made.thing, target, final_target)
        if "to_input" in facts:
            facts["to_input"] = (facts["to_input"] @ _from_file(made.thing, target)).tolist()
        sizes = sizes_of(taken.given, "input_") | sizes_of(made.thing)
        return Outcome(made.thing, sizes | facts | {"timings": taken.timings})

    def read(self, source: Path) -> tuple[Any, np.ndarray | None]:
        """The input, and if it was normalized, the matrix back."""
        root = Path(named) if (named := self.options.get("asset_root")) else self.folder
        if is_robot(self.command, source):
            return read_robot(source, root), None
        textures = self.drawn or self._needs_textures
        given = read_file(source, self.kind.reads, self.options.get("name"), root, textures, self._meant)
        if not self.options.get("normalize"):
            return given, None
        unit, back = given.normalized()
        unit._notes = given.notes
        return unit, back

    def _checked(self, made: object, facts: Facts, given: object, back: np.ndarray | None) -> Made:
        sizes = sizes_of(made)
        if sizes.get("faces") == 0 or sizes.get("voxels") == 0:
            raise InputError(f"the result is empty: {self._why_empty()}")
        if isinstance(given, Mesh):
            facts = {"notes": list(given.notes)} | facts
            if self._needs_textures and (lost := list(filter(is_about_side_file, given.notes))):
                facts["warnings"] = [*facts.get("warnings", ()), *lost]
        elif isinstance(made, Mesh):
            made = made._in(self._meant.otherwise(made._frame))
        if back is not None:
            facts["to_input"] = (back @ facts.get("to_input", np.eye(4))).tolist()
        return Made(made, facts)

    def _call(self, mesh: Mesh) -> Made:
        from warpvdb._jobs import functions

        made = functions.call(str(self.function), mesh)
        return Made(made.surface, facts_of(made)) if isinstance(made, Result) else Made(made)

    def _write(self, made: object, target: Path, final_target: Path) -> Facts:
        if isinstance(made, RobotColliders):
            made.write(target, final_target)
            return {}
        if isinstance(made, Collider) and self.command == "collider":
            made.save(target, free=self.options["free"])
            return {}
        if target.suffix.lower() != ".npy" or not isinstance(made, Grid | Field):
            write_output(made, target)
            return {}
        shape = None
        if self.options.get("bounds"):
            shape = Spacing.checked(
                *(self.options[name] for name in ("resolution", "voxel_size", "bounds"))
            ).box_voxels()[1]
        return {"array_origin": write_dense(made, shape, target)}  # the file itself has no place for this

    def _why_empty(self) -> str:
        if "sign" not in self.options:
            return "it has no faces or voxels"
        if self.options.get("offset", 0) < 0:
            return f"an offset of {self.options['offset']:g} shrinks the solid to nothing"
        if self.options.get("sign") in ("winding", "flood", "shell"):  # the others keep every face that has area
            return f"sign={self.options['sign']!r} finds nothing inside at this voxel size; try sign='auto'"
        return "nothing is inside at this voxel size"


@contextmanager
def _timing(stage: str, *timings: dict[str, float]) -> Iterator[None]:
    start = time.perf_counter()
    yield
    wp.synchronize_device()
    share = (time.perf_counter() - start) / len(timings)
    for each in timings:
        each[stage] = round(each[stage] + share, 6)


def _with_defaults(name: str, command: Command, options: Mapping[str, object]) -> Options:
    if unknown := [each for each in options if each not in command.defaults]:
        raise InputError(f"{name} has no option {unknown[0]!r}; its options are {', '.join(command.defaults)}")
    full = {**command.defaults, **{each: plain(value) for each, value in options.items()}}
    if root := checked_asset_root(full.get("asset_root")):
        full["asset_root"] = str(root)
    flag(full.get("normalize", False), "normalize")
    if "unit" in full:
        full |= Frame.checked(full["unit"], full["up"])._asdict()
    if isinstance(bounds := full.get("bounds"), list) and len(bounds) == 6:  # as the command line gives two triples
        full["bounds"] = [bounds[:3], bounds[3:]]
    return full


def _for_work(command: str, options: Options) -> Options:
    if command == "preview":  # its `up` is the picture's
        return options
    return {name: value for name, value in options.items() if name not in READING_OPTIONS}


def _from_file(made: object, target: Path) -> np.ndarray:
    """(4, 4): undoes the turn with which a writer stood the result upright."""
    mesh = made.surface if isinstance(made, Collider) else made
    frame = getattr(mesh if isinstance(mesh, Mesh) else getattr(made, "grid", None), "_frame", UNKNOWN)
    is_model = isinstance(made, Collider) and target.suffix.lower() in MODEL_FORMATS
    return (SIMULATOR if is_model else LAID_DOWN.get(target.suffix.lower(), UNKNOWN)).matrix_to(frame)


def _require_no_side_file(target: Path, source: Path, names: Iterable[str]) -> None:
    if (existing := identity(target)) and any(identity(source.parent / name) == existing for name in names):
        raise InputError(f"{quoted(target)} is a part of the input, such as its texture; choose another output")


def read_file(
    path: Path,
    kind: str,
    name: str | None = None,
    asset_root: Path | None = None,
    textures: bool = True,
    meant: Frame = UNKNOWN,
) -> Any:
    """The Mesh, PointCloud, Grid or Field in a file of a kind that `EXTENSIONS` names, on the current device."""
    if extension_of(path) not in EXTENSIONS[kind]:
        problem = why_not_read(path, EXTENSIONS[kind]) if path.exists() else "no such file or directory"
        raise InputError(f"cannot read {quoted(path)}: {problem}")
    if kind == "points":
        return load_points(path, max_points=POINTS_KEPT)
    if extension_of(path) in EXTENSIONS["mesh"]:
        return read_mesh_file(path, None, asset_root, meant, textures=textures)
    from warpvdb._api.volume_files import load

    return load(path, name=name)


def cause_of(error: Exception) -> str:
    """One line for any error."""
    text = " ".join(str(error).splitlines())
    if isinstance(error, MemoryError):
        return "the machine is out of memory; use a lower resolution or a smaller input"
    return text if isinstance(error, Error) else f"unexpected {type(error).__name__}: {text[:500]}"
