"""Depth images into a distance field."""

import math
import numbers
from typing import cast

import numpy as np
import warp as wp

from warpvdb import _defaults
from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.mesh import Mesh
from warpvdb._api.types import ArrayLike, DeviceLike
from warpvdb._errors import InputError, LimitError
from warpvdb._limits import MAX_FUSED_BAND
from warpvdb._names import public
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.intake import as_array, finite_number, numpy_dtype, view
from warpvdb._sensors.depth.camera import checked_camera
from warpvdb._sensors.depth.pixels import Frame
from warpvdb._sensors.depth.volume import FusedVolume


@public
class DepthFusion:
    """Depth images with known poses, averaged into truncated signed distances on a grid that grows as they come.

    What other frames look through, earlier or later, is erased.

    Args:
        voxel_size: in world units.
        band: how many voxels to each side of its surface a frame reaches; at least 2. Make it wider than the noise.
        device: by default Warp's current device.
    """

    def __init__(self, voxel_size: float, band: float = _defaults.BAND, *, device: DeviceLike = None) -> None:
        size, band = finite_number(voxel_size, "voxel_size", positive=True), finite_number(band, "band")
        if not 1e-30 <= size <= 1e30:
            raise LimitError(f"voxel_size must be from 1e-30 to 1e30, not {size:g}; use other units")
        if band < 2:
            raise InputError(f"band is in voxels and must be at least 2, or the surface would have holes; not {band:g}")
        if band > MAX_FUSED_BAND:
            raise LimitError(f"a band of {band:g} voxels is past the limit of {MAX_FUSED_BAND}; use larger voxels")
        self._volume = FusedVolume(size, band, choose_device(device))

    @property
    def device(self) -> wp.Device:
        return self._volume.device

    @property
    def num_frames(self) -> int:
        return self._volume.num_frames

    def add(
        self,
        depth: ArrayLike,
        intrinsics: ArrayLike,
        camera_to_world: ArrayLike,
        color: ArrayLike | None = None,
        *,
        depth_scale: float = 1.0,
        max_depth: float = math.inf,
    ) -> None:
        """Fuse one frame. The camera's axes are OpenCV's: x right, y down, z forward.

        Args:
            depth: (H, W) distances along z. Zero, negative, infinite, NaN and an integer type's largest are skipped.
            intrinsics: [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] in pixels, whose centres are at whole numbers.
            camera_to_world: (4, 4) or (3, 4), a rotation and a translation.
            color: (H, W, 3) uint8, or floats from 0 to 1. A fourth channel is ignored.
            depth_scale: what to multiply `depth` by to get world units, such as 0.001 from millimetres to metres.
            max_depth: in world units; depths past it are skipped.
        """
        image = view(depth, "depth")
        if image.ndim != 2 or 0 in image.shape:
            raise InputError(f"depth must have shape (H, W), not {tuple(image.shape)}")
        if isinstance(max_depth, bool) or not isinstance(max_depth, numbers.Real) or not float(max_depth) > 0:
            raise InputError(f"max_depth must be a positive number, not {max_depth!r}")
        (height, width), scale = image.shape, finite_number(depth_scale, "depth_scale", positive=True)
        matrices = _on_host(intrinsics, "intrinsics"), _on_host(camera_to_world, "camera_to_world")
        camera = checked_camera(*matrices, width, height)
        pixels, white = (None, 1.0) if color is None else _checked_color(color, height, width, self.device)
        depths = as_array(image, "depth", wp.float32, self.device).flatten()
        farthest = min(float(max_depth) / scale, _largest_reading(numpy_dtype(image)))
        self._volume.add(Frame(depths, scale, farthest, pixels, white, camera))

    def field(self) -> Field:
        """The distances so far, on the voxels that were seen within the band. Later frames do not change it."""
        fused = self._volume.distances()
        return Field._wrap(Grid._of(fused.grid), fused.values, fused.background, "distance")

    def surface(self) -> Mesh:
        """The surface so far, which is open where no frame looked. It has vertex colours if any frame had colour."""
        field = self.field()
        mesh, colors = cast(Mesh, field.surface()), self._volume.colors_on(field.grid._arrays)
        if colors is None or not mesh.num_vertices:
            return mesh
        at_vertices = Field._wrap(field.grid, colors, 0.0, "values").sample(mesh.vertices)
        return Mesh(mesh.vertices, mesh.faces, attributes={"color": at_vertices})

    def __repr__(self) -> str:
        volume = self._volume
        return f"DepthFusion(voxel_size={volume.voxel_size:g}, band={volume.band:g}, {volume.num_frames:,} frames)"


def _largest_reading(dtype: np.dtype) -> float:
    """Sensors write an integer type's largest value where they have no reading. Depths are compared as float32."""
    if dtype.kind not in "iu":
        return float(np.finfo(np.float32).max)
    return float(np.nextafter(np.float32(np.iinfo(dtype).max), np.float32(0)))


def _on_host(matrix: ArrayLike, name: str) -> np.ndarray:
    array = view(matrix, name)
    return np.asarray(array.numpy() if isinstance(array, wp.array) else array, np.float64)


def _checked_color(color: ArrayLike, height: int, width: int, device: wp.Device) -> tuple[wp.array, float]:
    """A row for each pixel, and the value of white."""
    image = view(color, "color")
    if tuple(image.shape) not in ((height, width, 3), (height, width, 4)):
        raise InputError(f"color must have shape ({height}, {width}, 3), to match depth, not {tuple(image.shape)}")
    dtype = numpy_dtype(image)
    pixels = as_array(image, "color", wp.uint8 if dtype == np.uint8 else wp.float32, device)
    return pixels.reshape((height * width, -1)), 1.0 if dtype.kind in "bf" else 65535.0 if dtype == np.uint16 else 255.0
