"""A part, and some parts' hulls as kernels read them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

import numpy as np
import warp as wp

from warpvdb._collider.hulls import Hull
from warpvdb._runtime.blocks import divided
from warpvdb._runtime.memory import upload
from warpvdb._runtime.structs import make


@dataclass(eq=False)
class Part:
    mesh: int  # its number in the batch
    hull: Hull
    error: float = 0.0
    cell: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    """The planes that its piece lies below. Merged parts have none, and are not cut again."""
    span: tuple[int, int] = (0, 0)
    """Its rows of the fragments."""
    misses: int = 0
    """Cuts that left it whole."""

    @cached_property
    def box(self) -> np.ndarray:
        """(2, 3) around its hull."""
        return np.array([self.hull.vertices.min(axis=0), self.hull.vertices.max(axis=0)], np.float32)


@wp.struct
class Hulls:
    meshes: wp.array[int]
    vertex_starts: wp.array[int]
    vertices: wp.array[wp.vec3]
    face_starts: wp.array[int]
    faces: wp.array[wp.vec3i]  # they count from the hull's own first vertex
    planes: wp.array[wp.vec4]


def starts_of(lengths: Sequence[int], device: wp.Device) -> wp.array:
    return upload(np.array([0, *accumulate(lengths)], np.int32), wp.int32, device)


def upload_hulls(parts: Sequence[Part], device: wp.Device) -> Hulls:
    hulls = [part.hull for part in parts]
    numbers = [part.mesh for part in parts]
    numbers += accumulate((len(hull.vertices) for hull in hulls), initial=0)
    numbers += accumulate((len(hull.faces) for hull in hulls), initial=0)
    table = upload(np.array(numbers, np.int32), wp.int32, device)
    meshes, vertex_starts, face_starts = divided(table, len(parts), len(parts) + 1, len(parts) + 1)
    return make(
        Hulls,
        meshes=meshes,
        vertex_starts=vertex_starts,
        vertices=upload(np.concatenate([hull.vertices for hull in hulls], dtype=np.float32), wp.vec3, device),
        face_starts=face_starts,
        faces=upload(np.concatenate([hull.faces for hull in hulls], dtype=np.int32), wp.vec3i, device),
        planes=upload(np.concatenate([hull.planes for hull in hulls], dtype=np.float32), wp.vec4, device),
    )


@wp.func
def height_over(plane: wp.vec4, point: wp.vec3) -> float:
    return plane[0] * point[0] + plane[1] * point[1] + plane[2] * point[2] - plane[3]


@wp.func
def random_vertex(hulls: Hulls, hull: int, fraction: float) -> wp.vec3:
    count = hulls.vertex_starts[hull + 1] - hulls.vertex_starts[hull]
    return hulls.vertices[hulls.vertex_starts[hull] + wp.min(int(fraction * float(count)), count - 1)]


@wp.func
def run_within(hulls: Hulls, hull: int, point: wp.vec3, direction: wp.vec3, most: float) -> float:
    """How far a ray from a point of the hull runs before it leaves, up to `most`."""
    length = float(most)
    for face in range(hulls.face_starts[hull], hulls.face_starts[hull + 1]):
        plane = hulls.planes[face]
        rate = plane[0] * direction[0] + plane[1] * direction[1] + plane[2] * direction[2]
        if rate > 1.0e-3:  # rounding decides where it meets a face that it runs along
            length = wp.min(length, -height_over(plane, point) / rate)
    return wp.max(length, 0.0)
