"""From a user's arrays to a `TriangleMesh`. The checks are a step of their own, so that many meshes can share it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import warp as wp

from warpvdb._errors import LimitError
from warpvdb._limits import MAX_FACES
from warpvdb._mesh.survey import survey
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.intake import as_array, as_positions


def upload_mesh(vertices: Any, faces: Any, device: Any) -> TriangleMesh:
    """Arrays of the right types and shapes. Their values must still go through `validate`."""
    device = choose_device(device, vertices, faces)
    vertices, faces = as_positions(vertices, "vertices", device), as_array(faces, "faces", wp.int32, device, (None, 3))
    if faces.shape[0] > MAX_FACES:
        raise LimitError(f"the mesh has {faces.shape[0]:,} faces and the limit is {MAX_FACES:,}; split it")
    return TriangleMesh(vertices, faces)


def validate(meshes: Sequence[TriangleMesh]) -> None:
    """Finish new meshes on one device: refuse bad rows, find the bounds, and go to float32 where that loses nothing."""
    surveys = survey([(each.vertices, each.faces) for each in meshes])
    for mesh, (bounds, fits_float32) in zip(meshes, surveys, strict=True):
        if fits_float32 and mesh.vertices.dtype == wp.float64:
            mesh.vertices, bounds = as_float32(mesh.vertices), bounds.astype(np.float32).astype(np.float64)
            bounds.setflags(write=False)
        mesh.known_bounds = bounds


def checked_mesh(vertices: Any, faces: Any, device: Any) -> TriangleMesh:
    mesh = upload_mesh(vertices, faces, device)
    validate([mesh])
    return mesh


def as_float32(vertices: wp.array) -> wp.array:
    return as_array(vertices, "vertices", wp.float32, vertices.device)
