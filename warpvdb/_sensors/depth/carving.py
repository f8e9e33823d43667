"""Erases what frames look through.

Empty space has no voxels, so it is remembered as small images of each frame's nearest depths. They are asked when a
result is made, and so it does not matter whether a frame came before or after what it erases.
"""

from typing import NamedTuple

import warp as wp

from warpvdb._grid.keys import leaf_at
from warpvdb._runtime.bits import NO_BITS, bit, has_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, zeros
from warpvdb._sensors.depth.camera import CameraView
from warpvdb._sensors.depth.pixels import Frame

wp.set_module_options(FORWARD_ONLY)

MOST_VIEWS = 256  # past it, every second one is forgotten and the others count twice
_TILES_ACROSS = 160
_CLEARANCE = wp.constant(3.0)  # voxels around a cell's middle that must all be looked through; rays graze true surfaces
_MOST_STEPS = wp.constant(8)  # tiles that are asked along each axis
_CELL_BITS = wp.constant(wp.uint64(0x303))  # of the first cell of 2³ voxels, in each of two words of a leaf's mask
_TIE = wp.constant(1.25)  # one frame that looks through a thing erases what one frame saw from as near


class _View(NamedTuple):
    camera: CameraView
    tile: int  # pixels a side
    nearest: wp.array  # for each tile, in voxels; zero if it has no reading


@wp.kernel
def _nearest_in_tiles(
    first: int,
    depth: wp.array[float],
    width: int,
    height: int,
    tile: int,
    scale: float,
    farthest: float,
    nearest: wp.array2d[float],
) -> None:
    """A thread finds the nearest reading of one tile."""
    i = first + wp.tid()
    down = i // nearest.shape[1]
    across = i - down * nearest.shape[1]
    least = float(wp.inf)
    for row in range(down * tile, wp.min(down * tile + tile, height)):
        for column in range(across * tile, wp.min(across * tile + tile, width)):
            raw = depth[row * width + column]
            least = wp.where(raw > 0.0 and raw < least, raw, least)
    nearest[down, across] = wp.where(least <= farthest, least * scale, 0.0)


@wp.func
def _looks_through(camera: CameraView, tile: float, nearest: wp.array2d[float], at: wp.vec3, band: float) -> bool:
    """`at` is depth times (column, row, 1). Tiles without a reading say nothing."""
    z = at[2]
    if z < 1.0:
        return False
    u = (at[0] / z + 0.5) / tile
    v = (at[1] / z + 0.5) / tile
    if not (u >= 0.0 and v >= 0.0 and u * tile < float(camera.width) and v * tile < float(camera.height)):
        return False
    beyond = z + band + _CLEARANCE
    if nearest[wp.min(int(v), nearest.shape[0] - 1), wp.min(int(u), nearest.shape[1] - 1)] < beyond:
        return False
    reach = _CLEARANCE * camera.focal / (z * tile)
    step = 1 + int(2.0 * reach) // _MOST_STEPS
    for row in range(wp.max(int(v - reach), 0), wp.min(int(v + reach) + 1, nearest.shape[0]), step):
        for column in range(wp.max(int(u - reach), 0), wp.min(int(u + reach) + 1, nearest.shape[1]), step):
            if nearest[row, column] > 0.0 and nearest[row, column] < beyond:
                return False
    return True


@wp.kernel
def _weigh_view(
    first: int,
    camera: CameraView,
    tile: float,
    nearest: wp.array2d[float],
    frames: float,
    keys: wp.array[wp.int64],
    masks: wp.array[wp.uint64],
    band: float,
    through: wp.array[float],
) -> None:
    """A thread takes a leaf's cells of 2³ voxels, and adds a view's weight to those that it looks through."""
    leaf = first + wp.tid()
    corner = camera.project * (wp.vec3(8 * (leaf_at(keys[leaf]) - camera.base)) + wp.vec3(0.5) - camera.eye)
    if corner[2] < -12.0:
        return
    for x in range(4):
        seen = masks[8 * leaf + 2 * x] | masks[8 * leaf + 2 * x + 1]
        for cell in range(16):
            y = cell >> 2
            z = cell & 3
            if (seen & (_CELL_BITS << wp.uint64(16 * y + 2 * z))) != NO_BITS:
                at = corner + camera.project * wp.vec3(float(2 * x), float(2 * y), float(2 * z))
                if _looks_through(camera, tile, nearest, at, band):
                    through[64 * leaf + 16 * x + cell] = through[64 * leaf + 16 * x + cell] + frames / (at[2] * at[2])


@wp.kernel
def _erase(
    first: int, blocks: wp.array[int], sums: wp.array[wp.vec2], through: wp.array[float], masks: wp.array[wp.uint64]
) -> None:
    """A thread clears those voxels of a word that were looked through with more weight than they were seen."""
    i = first + wp.tid()
    word = wp.uint64(masks[i])
    start = 512 * blocks[i >> 3] + 64 * (i & 7)
    for place in range(64):
        against = through[16 * (i >> 1) + 4 * (place >> 4) + ((place & 7) >> 1)]
        if against > 0.0 and has_bit(word, place):
            if _TIE * against > sums[start + place][1]:
                word &= ~bit(place)
    masks[i] = word


class FreeSpace:
    """The views of evenly spaced frames. Memory, and the time that `carve` takes, do not grow past MOST_VIEWS."""

    def __init__(self) -> None:
        self._views: list[_View] = []
        self._frames = 0
        self._stride = 1

    def add(self, frame: Frame, camera: CameraView, voxel_size: float) -> None:
        self._frames += 1
        if (self._frames - 1) % self._stride:
            return
        width = frame.camera.width
        height = frame.camera.height
        tile = -(-max(width, height) // _TILES_ACROSS)
        nearest = empty((-(-height // tile), -(-width // tile)), wp.float32, frame.depth.device)
        launch(
            _nearest_in_tiles,
            nearest.size,
            nearest.device,
            frame.depth,
            width,
            height,
            tile,
            frame.depth_scale / voxel_size,
            frame.farthest,
            nearest,
            grain=4096,
        )
        self._views.append(_View(camera, tile, nearest))
        if len(self._views) > MOST_VIEWS:
            self._views = self._views[::2]
            self._stride *= 2

    def carve(self, keys: wp.array, blocks: wp.array, sums: wp.array, band: float, masks: wp.array) -> None:
        """Clears bits of `masks`, which has eight words for each leaf."""
        count = masks.size // 8
        device = masks.device
        through = zeros(64 * count, wp.float32, device)
        frames = float(self._stride)
        for camera, tile, nearest in self._views:
            launch(
                _weigh_view, count, device, camera, float(tile), nearest, frames, keys, masks, band, through, grain=256
            )
        launch(_erase, masks.size, device, blocks, sums, through, masks, grain=1024)
