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
        framed = box if box is None or isinstance(box, TriangleMesh) else corners_of(finite_array(box, "box", (2, 3)))
        return cls(np.array([right, np.cross(toward, right), toward]), framed)

    def window(self, own: TriangleMesh | np.ndarray) -> tuple[np.ndarray, float]:
        """The world position at the picture's centre, and the picture's width in world units.

        `own` is framed unless the camera was given something else: a mesh, or (N, 3) points.
        """
        framed = own if self.framed is None else self.framed
        points = _points_of(framed) if isinstance(framed, TriangleMesh) else framed
        seen = np.einsum("ij,nj->in", self.axes, points - points[0])
        low, high = seen.min(axis=1), seen.max(axis=1)
        return points[0] + (low + high) / 2 @ self.axes, _MARGIN * float((high - low)[:2].max()) or 1.0


def corners_of(box: np.ndarray) -> np.ndarray:
    return np.array(list(itertools.product(*box.T)), np.float64)


def _points_of(mesh: TriangleMesh) -> np.ndarray:
    if not mesh.num_faces:
        return corners_of(mesh.bounds)
    points, (low, high) = mesh.vertices.numpy(), mesh.bounds
    return points[((points >= low) & (points <= high)).all(axis=1)].astype(np.float64)  # strays are in no face


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)
