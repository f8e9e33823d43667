"""A body's file by its extension: a simulator's model, or OBJ and GLB with an object for each part."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import cast

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.bodies.body import Body, Kind, Primitive, Shape, part_color
from warpvdb._io.extras import import_extra
from warpvdb._io.meshes.companions import with_companions
from warpvdb._io.meshes.data import Appearance, MeshData
from warpvdb._io.meshes.files import write_mesh
from warpvdb._io.meshes.frames import SIMULATOR, Frame
from warpvdb._io.meshes.scene import as_written, join
from warpvdb._io.paths import quoted

_LONGEST_WITHOUT_UNIT = 10.0  # metres. A longer body is more likely a part in millimetres
MODEL_FORMATS = {".xml": "mjcf", ".urdf": "urdf", ".usd": "usd", ".usda": "usd", ".usdc": "usd"}  # and their modules


def colored_parts(parts: Sequence[MeshData]) -> MeshData:
    """One mesh in which each has its own name and its own colour."""
    named = []
    for number, part in enumerate(parts):
        colors = np.tile([*part_color(number), 1.0], (len(part.vertices), 1))
        look = Appearance(part_names=(f"part_{number}",), face_parts=np.zeros(len(part.faces), np.int32))
        named.append(replace(part, attributes={"color": colors}, appearance=look))
    whole = join(named, [])
    vertices = whole.vertices.astype(np.result_type(*{part.vertices.dtype for part in parts}))
    return replace(whole, vertices=vertices, frame=parts[0].frame)


def require_plain_size(path: Path, frame: Frame, bounds: np.ndarray) -> None:
    """A simulator's model is in metres. A mesh of unknown unit is taken to be, unless that makes it huge."""
    length = float(np.ptp(bounds, axis=0).max())
    if path.suffix.lower() in MODEL_FORMATS and frame.unit is None and length > _LONGEST_WITHOUT_UNIT * (1 + 1e-6):
        raise InputError(
            f"the mesh states no unit, and in metres this body would be {length:.4g} m long; say which it is with "
            "--unit mm, cm, in or m (in Python, `unit=` of load_mesh or Mesh)"
        )


def require_joints(path: Path) -> None:
    if path.suffix.lower() not in MODEL_FORMATS:
        raise InputError(f"{quoted(path)} holds only shapes; a free body needs one of {', '.join(MODEL_FORMATS)}")


def write_body(path: Path, body: Body) -> None:
    extension = path.suffix.lower()
    if extension not in (".obj", ".glb", *MODEL_FORMATS):
        raise InputError(
            f"cannot write a collider as {quoted(path)}; use one of .obj, .glb, {', '.join(MODEL_FORMATS)}"
        )
    if body.free:
        require_joints(path)
    if extension not in MODEL_FORMATS:
        whole = colored_parts(cast(list[MeshData], body.shapes(())))
        # Some simulators take an OBJ vertex with a colour for a damaged one.
        write_mesh(path, whole if extension == ".glb" else replace(whole, attributes={}))
        return
    require_plain_size(path, body.frame, body.bounds)
    import_extra("scipy", "collider", "writing a simulator's model")
    if MODEL_FORMATS[extension] == "usd":
        import_extra("pxr.Usd", "usd", "writing USD")
    with with_companions(path) as (file, companions):
        import_module(f"warpvdb._io.bodies.{MODEL_FORMATS[extension]}").write(file, _upright(body), companions)


def _upright(body: Body) -> Body:
    """In metres, with z up."""

    def shapes(kinds: Collection[Kind]) -> list[Shape]:
        return [
            each.converted(body.frame, SIMULATOR) if isinstance(each, Primitive) else as_written(each, SIMULATOR)
            for each in body.shapes(kinds)
        ]

    turn = body.frame.turn_to(SIMULATOR)
    return replace(
        body,
        shapes=shapes,
        visual=lambda: as_written(body.visual(), SIMULATOR),
        center=turn @ body.center,
        inertia=turn @ body.inertia @ turn.T,
        frame=SIMULATOR,
    )
