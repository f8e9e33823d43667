"""The record that algorithms take and give in place of the public `Mesh`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import warp as wp

from warpvdb._mesh.survey import survey
from warpvdb._runtime.memory import part


@dataclass(eq=False)
class TriangleMesh:
    """Arrays on one device that are known to be sound: finite vertices, and faces that name only those."""

    vertices: wp.array  # (V, 3) float32 or float64
    faces: wp.array  # (F, 3) int32
    known_bounds: np.ndarray | None = None

    @property
    def num_vertices(self) -> int:
        return self.vertices.shape[0]

    @property
    def num_faces(self) -> int:
        return self.faces.shape[0]

    @property
    def device(self) -> wp.Device:
        return self.vertices.device

    @property
    def bounds(self) -> np.ndarray:
        """(2, 3) float64 corners around the vertices that faces use. They are measured when first asked for."""
        if self.known_bounds is None:
            self.known_bounds = survey([(self.vertices, self.faces)])[0].bounds
        return self.known_bounds


def split_meshes(
    vertices: wp.array, faces: wp.array, vertex_starts: Sequence[int], face_starts: Sequence[int]
) -> list[TriangleMesh]:
    """Views of meshes that lie end to end, and whose faces number their own vertices."""
    if len(face_starts) == 2:
        return [TriangleMesh(vertices, faces)]
    ranges = zip(pairwise(vertex_starts), pairwise(face_starts), strict=True)
    return [TriangleMesh(part(vertices, *points), part(faces, *own)) for points, own in ranges]


def measure_bounds(meshes: Sequence[TriangleMesh]) -> None:
    """Of all that do not know theirs, in one round trip."""
    unknown = [mesh for mesh in meshes if mesh.known_bounds is None]
    if unknown:
        for mesh, found in zip(unknown, survey([(mesh.vertices, mesh.faces) for mesh in unknown]), strict=True):
            mesh.known_bounds = found.bounds
