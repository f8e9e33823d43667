"""An orthographic camera that frames a mesh or a box."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpvdb._errors import InputError
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._preview.pictures import finite_array
from warpvdb._runtime.intake import one_of

_MARGIN = 1.08
_DEFAULT_VIEWS = {"x": (0.55, 1.0, 0.6), "y": (0.6, 0.55, 1.0), "z": (0.6, -1.0, 0.55)}


@dataclass(frozen=True, eq=False)
class Camera:
    axes: np.ndarray
    """(3, 3): right, up, and towards the viewer."""
    framed: TriangleMesh | np.ndarray | None

    @classmethod
    def checked(cls, view: Any, up: Any, box: Any) -> "Camera":
        default = _DEFAULT_VIEWS[one_of(up, "up", tuple(_DEFAULT_VIEWS))]
        toward = finite_array(default if view is None else view, "view", (3,))
        if not toward.any():
            raise InputError("view is the direction from the object to the eye, so it cannot be (0, 0, 0)")
        toward = _unit(toward / np.abs(toward).max())
        axis = "xyz".index(up)
        right = np.cross(np.eye(3)[axis], toward)
        right = _unit(right if np.abs(right).max() > 1e-6 else np.eye(3)[int(axis == 0)])
        framed = box if box is None or isinstance(box, TriangleMesh) else finite_array(box, "box", (2, 3))
        return cls(np.array([right, np.cross(toward, right), toward]), framed)

    def window(self, mesh: TriangleMesh) -> tuple[np.ndarray, float]:
        """The world position at the picture's centre, and the picture's width in world units."""
        framed = mesh if self.framed is None else self.framed
        bounds = framed.bounds if isinstance(framed, TriangleMesh) else framed
        if isinstance(framed, TriangleMesh) and framed.num_faces:
            points = framed.vertices.numpy()
            points = points[((points >= bounds[0]) & (points <= bounds[1])).all(axis=1)]  # strays are in no face
        else:
            points = np.array(list(itertools.product(*bounds.T)))
        seen = np.einsum("ij,nj->in", self.axes, points - bounds[0])
        low, high = seen.min(axis=1), seen.max(axis=1)
        return bounds[0] + (low + high) / 2 @ self.axes, _MARGIN * float((high - low)[:2].max()) or 1.0


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)
