"""The command `collider`: for one mesh, or for all the links of a robot's URDF as one batch."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from warpvdb._api.collider import Collider, ColliderMaker
from warpvdb._api.mesh import Mesh, read_mesh_file
from warpvdb._errors import Error, InputError
from warpvdb._io.bodies.files import require_joints, require_plain_size
from warpvdb._io.extras import import_extra
from warpvdb._io.meshes.frames import UNKNOWN
from warpvdb._io.paths import quoted
from warpvdb._runtime.intake import flag

if TYPE_CHECKING:
    from warpvdb._io.bodies.robots import Robot

_OWN_OPTIONS = ("max_parts", "max_vertices", "tolerance", "density", "mass")
_NOT_FOR_ROBOTS = ("density", "mass", "free", "unit", "up", "normalize")


@dataclass(frozen=True)
class RobotMeshes:
    robot: "Robot"
    meshes: list[Mesh]  # one for each of its sources, scaled


def is_robot(command: str, source: Path) -> bool:
    return command == "collider" and source.suffix.lower() == ".urdf"


def check_robot(options: Mapping[str, Any], target: Path) -> None:
    if target.suffix.lower() != ".urdf":
        raise InputError(f"a robot is written as .urdf, not as {quoted(target)}")
    if given := [name for name in _NOT_FOR_ROBOTS if options[name]]:
        raise InputError(f"a URDF keeps its own joints, inertia, units and axes, so it takes no --{given[0]}")


def read_robot(path: Path, asset_root: Path | None) -> RobotMeshes:
    import_extra("scipy", "collider", "making convex parts")
    from warpvdb._io.bodies.robots import Robot

    robot = Robot(path, asset_root)
    files = dict.fromkeys(source.path for source in robot.sources)
    # A URDF's scale and origin apply to the numbers as they load, whatever the file says of its up axis.
    loaded = {each: read_mesh_file(each, None, asset_root, textures=False)._in(UNKNOWN) for each in files}
    return RobotMeshes(robot, [loaded[file].transformed(np.diag([*scale, 1])) for file, scale in robot.sources])


def check_body(given: Mesh, options: Mapping[str, Any], target: Path) -> None:
    """What would refuse the file afterwards."""
    require_plain_size(target, given._frame, given.bounds)
    if options["free"]:
        require_joints(target)


def maker_for(options: Mapping[str, Any]) -> ColliderMaker:
    others: Any = dict(options)
    flag(others.pop("free"), "free")
    max_parts, max_vertices, tolerance, density, mass = map(others.pop, _OWN_OPTIONS)
    return ColliderMaker(max_parts, max_vertices, tolerance, density, mass, others)


def _error_facts(collider: Collider) -> dict[str, float]:
    share = collider.error / float(np.ptp(collider.surface.bounds, axis=0).max())
    return {"parts": len(collider.parts), "error": collider.error, "error_share": share}


def body_facts(collider: Collider) -> dict[str, Any]:
    facts = {"mass": collider.mass, "center_of_mass": collider.center_of_mass.tolist()}
    facts |= {"inertia": collider.inertia.tolist(), "repairs": list(collider.surface.notes)}
    return facts | _error_facts(collider) | ({"warnings": list(collider.notes)} if collider.notes else {})


@dataclass(frozen=True)
class RobotColliders:
    robot: "Robot"
    colliders: list[Collider]  # one for each of its sources

    @staticmethod
    def of(given: RobotMeshes, maker: ColliderMaker) -> "RobotColliders":
        @contextmanager
        def naming(number: int) -> Iterator[None]:
            try:
                yield
            except Error as error:
                raise type(error)(f"{quoted(given.robot.sources[number].path)}: {error}") from None

        return RobotColliders(given.robot, maker.each(given.meshes, naming))

    def facts(self) -> dict[str, Any]:
        by_source = dict(zip(self.robot.sources, self.colliders, strict=True))
        links = {
            name: _together([_error_facts(by_source[source]) for source in sources])
            for name, sources in self.robot.links.items()
        }
        warnings = [f"{source.path.name}: {note}" for source, each in by_source.items() for note in each.notes]
        faces = sum(each._visual.num_faces for each in self.colliders if each._visual)
        facts = {"input_faces": faces, **_together(list(links.values())), "links": links}
        return facts | ({"warnings": warnings} if warnings else {})

    def write(self, target: Path, final_target: Path) -> None:
        from warpvdb._io.bodies.urdf import KINDS

        shapes = [collider._shapes(KINDS) for collider in self.colliders]
        self.robot.write(target, dict(zip(self.robot.sources, shapes, strict=True)), final_target)


def _together(facts: list[dict[str, float]]) -> dict[str, float]:
    worst = {name: max(each[name] for each in facts) for name in ("error", "error_share")}
    return {"parts": sum(each["parts"] for each in facts), **worst}
