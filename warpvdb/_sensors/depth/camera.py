"""A pinhole camera with OpenCV's axes: x right, y down, z forward, and pixel centres at whole numbers."""

import math
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._errors import InputError, LimitError
from warpvdb._limits import MAX_COORDINATE
from warpvdb._runtime.structs import make

_WIDEST_ANGLE = 85  # degrees off the axis. Past it, the matrix is not in this image's pixels
_ROTATION_ERROR = 0.01  # allows for poses that were written with three decimals


@wp.struct
class CameraView:
    """In voxel units, counted from a leaf near the camera so that float32 is enough anywhere in the world."""

    base: wp.vec3i  # that leaf
    eye: wp.vec3
    project: wp.mat33  # from an offset from the eye to depth times (column, row, 1)
    unproject: wp.mat33
    focal: float  # in pixels; the shorter of the two
    width: int
    height: int


class Camera(NamedTuple):
    intrinsics: np.ndarray  # (3, 3) float64
    pose: np.ndarray  # (3, 4) float64, from the camera to the world
    width: int
    height: int

    def view(self, voxel_size: float) -> CameraView:
        eye = self.pose[:, 3] / voxel_size
        if not np.abs(eye).max() <= MAX_COORDINATE:
            raise LimitError(
                f"the camera is {np.abs(eye).max():,.0f} voxels from the origin and the limit is {MAX_COORDINATE:,}; "
                "move the poses nearer to it, or use larger voxels"
            )
        base, project = eye // 8, self.intrinsics @ np.linalg.inv(self.pose[:, :3])
        return make(
            CameraView,
            base=wp.vec3i(*base.astype(int).tolist()),
            eye=wp.vec3(*(eye - 8 * base).tolist()),
            project=wp.mat33(*project.ravel().tolist()),
            unproject=wp.mat33(*np.linalg.inv(project).ravel().tolist()),
            focal=float(min(self.intrinsics[0, 0], self.intrinsics[1, 1])),
            width=self.width,
            height=self.height,
        )


def checked_camera(intrinsics: np.ndarray, pose: np.ndarray, width: int, height: int) -> Camera:
    return Camera(_checked_intrinsics(intrinsics, width, height), _checked_pose(pose), width, height)


def _checked_intrinsics(matrix: np.ndarray, width: int, height: int) -> np.ndarray:
    form = "intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] in pixels"
    if matrix.shape != (3, 3):
        raise InputError(f"{form}, not of shape {matrix.shape}")
    (fx, _, cx), (below, fy, cy), last = matrix.tolist()
    if not np.isfinite(matrix).all() or below != 0 or math.dist(last, (0, 0, 1)) > 1e-6:
        raise InputError(f"{form}, not {matrix.tolist()}" + "; transpose it" * (cx == cy == 0 and last[2] == 1))
    if fx <= 0 or fy <= 0:
        raise InputError(f"{form} with fx and fy above zero, not {fx:g} and {fy:g}")
    across = max(abs(cx), abs(width - 1 - cx)) / fx, max(abs(cy), abs(height - 1 - cy)) / fy
    if (angle := math.degrees(math.atan(max(across)))) > _WIDEST_ANGLE:
        raise InputError(f"{form}, but these put part of a {width} × {height} image {angle:.0f}° off the camera's axis")
    return matrix


def _checked_pose(matrix: np.ndarray) -> np.ndarray:
    if matrix.shape not in ((4, 4), (3, 4)):
        raise InputError(f"camera_to_world must have shape (4, 4) or (3, 4), not {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise InputError("camera_to_world holds NaN or infinity; leave out frames whose pose was lost")
    if len(matrix) == 4 and math.dist(last := matrix[3].tolist(), (0, 0, 0, 1)) > 1e-5:
        advice = "" if matrix[:3, 3].any() else "; transpose it"
        raise InputError(f"the last row of camera_to_world must be [0, 0, 0, 1], not {last}{advice}")
    rotation = matrix[:3, :3]
    if np.abs(rotation).max() > 2 or np.abs(rotation.T @ rotation - np.eye(3)).max() > _ROTATION_ERROR:
        raise InputError("camera_to_world must only rotate and move, but it scales or shears")
    if np.linalg.det(rotation) < 0:
        raise InputError("camera_to_world mirrors; its columns must be the camera's right, down and forward")
    return matrix[:3]
