"""What keeps a manifold surface from being sound: faces that cross or have no area, and points in one place."""

from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._bvh.self_intersections import suspect_pairs
from warpvdb._mesh.triangle_intersection import triangles_cross
from warpvdb._repair.near_misses import is_near_miss
from warpvdb._repair.snapping import first_at_point
from warpvdb._repair.surface import (
    Space,
    Surface,
    boxes_of,
    changed,
    has_corner,
    is_sliver,
    is_touched,
    mesh_of,
    touch,
    viewed_as_mesh,
)
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read_array, upload_int32, zeros

wp.set_module_options(FORWARD_ONLY)

# Of the longest side. Programs with exact tests round to 32-bit integers first, where a smaller gap can close.
LEAST_GAP = wp.constant(wp.float64(2.0**-29))
_CROSSINGS, _FOLDS, _FLAWS, _COLUMNS = map(wp.constant, range(4))


class TooTangled(Exception):
    """Exact cuts cannot make some meshes of the batch sound within their limits."""

    def __init__(self, meshes: np.ndarray) -> None:
        self.meshes = meshes  # a flag for each

    @classmethod
    def raise_for(cls, meshes: np.ndarray) -> None:
        if meshes.any():
            raise cls(meshes)


class Faults(NamedTuple):
    """Counts for each mesh."""

    crossings: np.ndarray  # pairs of faces that cross or touch
    folds: np.ndarray  # edges whose two faces are folded shut
    flaws: np.ndarray  # faces with no area, and points in another's place

    @property
    def in_mesh(self) -> np.ndarray:
        """Which meshes have any."""
        return self.crossings + self.folds + self.flaws > 0


@wp.kernel
def _flag_touched(first: int, surface: Surface, whole: wp.array[int], flags: wp.array[int]) -> None:
    """Flags one face if a corner of it is touched, or its mesh is flagged `whole`."""
    face = first + wp.tid()
    flags[face] = int(is_touched(surface, surface.faces[face]))
    if whole.shape[0] > 0:
        flags[face] = flags[face] | whole[mesh_of(surface, face)]


def touched_faces(surface: Surface, whole: np.ndarray | None = None) -> wp.array:
    flags = empty(surface.faces.size, wp.int32, surface.points.device)
    meshes = upload_int32(whole, flags.device) if whole is not None and whole.any() else None
    launch(_flag_touched, flags.size, flags.device, surface, meshes, flags, grain=1 << 16)
    return flags


def near_pairs(
    surface: Surface, space: Space, gaps: np.ndarray | float, most: np.ndarray, everywhere: np.ndarray | None = None
) -> wp.array:
    """(K, 2) faces that cross or may be within their mesh's gap.

    One of each pair is touched, except in the meshes that are searched `everywhere`.
    """
    suspects = None if everywhere is not None and everywhere.all() else touched_faces(surface, everywhere)
    joined = viewed_as_mesh(surface.points, surface.faces)
    pairs = suspect_pairs(joined, boxes_of(surface, space), suspects, most, np.full(space.meshes, gaps))
    TooTangled.raise_for(pairs.too_many)
    return pairs.rows


@wp.func
def corners_shared(one: wp.vec3i, other: wp.vec3i) -> int:
    return int(has_corner(other, one[0])) + int(has_corner(other, one[1])) + int(has_corner(other, one[2]))


@wp.func
def is_fault(one: wp.mat33d, other: wp.mat33d, shared: int) -> bool:
    """For the corners of two faces, as rows, and the number of points that both have."""
    if triangles_cross(one[0], one[1], one[2], other[0], other[1], other[2], LEAST_GAP):
        return True
    return shared == 0 and is_near_miss(one, other)


@wp.func
def _corners_of(surface: Surface, face: wp.vec3i) -> wp.mat33d:
    return wp.matrix_from_rows(surface.points[face[0]], surface.points[face[1]], surface.points[face[2]])


@wp.kernel
def _touch_faults(
    first: int, surface: Surface, pairs: wp.array2d[int], firsts: wp.array[int], counts: wp.array[int]
) -> None:
    """Looks at the pair, the face and the point of one number."""
    i = first + wp.tid()
    if i < pairs.shape[0]:
        one = surface.faces[pairs[i, 0]]
        other = surface.faces[pairs[i, 1]]
        shared = corners_shared(one, other)
        if is_fault(_corners_of(surface, one), _corners_of(surface, other), shared):
            touch(surface, one)
            touch(surface, other)
            add_int32(counts, _COLUMNS * surface.owners[one[0]] + wp.where(shared == 2, _FOLDS, _CROSSINGS), 1)
    if i < surface.faces.shape[0]:
        if is_sliver(surface.points, surface.faces[i], LEAST_GAP):
            touch(surface, surface.faces[i])
            add_int32(counts, _COLUMNS * mesh_of(surface, i) + _FLAWS, 1)
    if i < surface.points.shape[0]:
        if firsts[i] != i:
            surface.touched[i] = 1
            surface.touched[firsts[i]] = 1
            add_int32(counts, _COLUMNS * surface.owners[i] + _FLAWS, 1)


def find_faults(surface: Surface, pairs: wp.array) -> tuple[Surface, Faults]:
    """The surface with just the points at its faults touched. `pairs` has all the faces that may cross."""
    device = surface.points.device
    surface = changed(surface, touched=zeros(surface.points.size, wp.int32, device))
    counts = zeros(_COLUMNS * surface.grains.size, wp.int32, device)
    count = max(pairs.shape[0], surface.faces.size, surface.points.size)
    launch(_touch_faults, count, device, surface, pairs, first_at_point(surface), counts, grain=2048)
    return surface, Faults(*read_array(counts).reshape(-1, _COLUMNS).T)
