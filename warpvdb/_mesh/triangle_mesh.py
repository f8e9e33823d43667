"""The record that algorithms take and give in place of the public `Mesh`."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from warpvdb._mesh.survey import survey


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
