"""Finding what the samples would lose: sheets, wires, and parts of solids thinner than about two voxels.

Inner samples are anchored if they join a wholly inner cell within a few steps. A triangle is in danger where it
touches a cell with an inner corner that is not anchored, or strays more than two voxels from every anchored sample.
"""

from dataclasses import dataclass

import numpy as np
import warp as wp

from warpvdb._bvh.layout import xyz
from warpvdb._grid.masks import Mask, byte_of, span
from warpvdb._grid.nearby import locate
from warpvdb._grid.steps import CELL_CORNERS, CORNERS, EDGES, less, stepped
from warpvdb._runtime.atomics import or_uint64
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, bit, has_bit, lowest_bit
from warpvdb._runtime.blocks import divided
from warpvdb._runtime.lanes import WITH_LANES, greater, high_corner, lesser, low_corner
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import read_array, zeros
from warpvdb._runtime.records import record
from warpvdb._runtime.structs import make
from warpvdb._runtime.subgroups import subgroup_threads
from warpvdb._solid.binning.leaf_ids import leaf_of_id
from warpvdb._solid.binning.occupancy import Occupancy
from warpvdb._solid.binning.pairs import IN_CELLS, Pairs, PairView
from warpvdb._solid.thresholds import ANCHOR_STEPS
from warpvdb._solid.topology.patches import Patches, PatchView
from warpvdb._solid.triangle_frames import fetch_frame
from warpvdb._solid.triangles import Triangles, mesh_of_face

wp.set_module_options(WITH_LANES)

_KEPT_WITHIN_SQUARED = wp.constant(3.98)  # the promise is two voxels
_MANY_PAIRS = 2**21  # they fill a GPU by themselves
_SHARERS = 8
_SLACK = wp.constant(2.0e-3)


@dataclass(frozen=True, eq=False)
class ThinParts:
    cells: wp.array  # masks of those in danger
    flags: wp.array  # set for each mesh, and then for each patch, that has a face in such a cell

    def counts(self, patches: Patches) -> np.ndarray | None:
        """Of patches, for each mesh; None if nothing is thin. Waits for the device."""
        flags = read_array(self.flags)
        meshes = flags[: patches.meshes]
        found = flags[patches.meshes :]
        return np.maximum(patches.by_mesh(found), meshes) if np.count_nonzero(meshes) else None


@record
class _Triangle:
    """Its plane, and its edges' outward directions in that."""

    left_end: wp.vec3  # of its base
    right_end: wp.vec3
    normal: wp.vec3
    past_base: wp.vec3
    past_left: wp.vec3
    past_right: wp.vec3


@wp.func
def _triangle_in(frame: wp.mat44, corner: wp.vec3) -> _Triangle:
    """From a leaf's corner."""
    start = xyz(frame[0]) - corner
    ahead = xyz(frame[1])
    aside = xyz(frame[2])
    past_left = aside * frame[3, 0] - ahead * frame[3, 1]
    past_right = aside * frame[3, 2] + ahead * frame[3, 3]
    return _Triangle(start, start + ahead * frame[0, 3], wp.cross(ahead, aside), -aside, past_left, past_right)


@record
class _Box:
    low: wp.vec3
    high: wp.vec3


@wp.func
def _cut(box: _Box, normal: wp.vec3, through: wp.vec3) -> _Box:
    """The box around the part of `box` that lies behind a plane; inverted if there is none."""
    nearest = wp.min(wp.cw_mul(normal, box.low - through), wp.cw_mul(normal, box.high - through))
    room = _SLACK - nearest[0] - nearest[1] - nearest[2]
    cut = _Box(box.low, box.high)
    if room < 0.0 or wp.min(box.high - box.low) < 0.0:
        cut.high = box.low - wp.vec3(1.0)
        return cut
    for k in range(3):
        width = wp.min(box.high[k] - box.low[k], wp.div_approx(room, wp.max(wp.abs(normal[k]), 1.0e-9)))
        cut.low[k] = wp.where(normal[k] < 0.0, box.high[k] - width, box.low[k])
        cut.high[k] = wp.where(normal[k] < 0.0, box.high[k], box.low[k] + width)
    return cut


@wp.func
def _around_part(triangle: _Triangle, bounds: _Box, low: wp.vec3, size: float) -> _Box:
    """A box around the part of a triangle that lies in a cube; inverted if none does."""
    box = _Box(wp.max(low, bounds.low), wp.min(low + wp.vec3(size), bounds.high))
    box = _cut(_cut(box, triangle.normal, triangle.left_end), -triangle.normal, triangle.left_end)
    box = _cut(_cut(box, triangle.past_base, triangle.left_end), triangle.past_left, triangle.left_end)
    return _cut(box, triangle.past_right, triangle.right_end)


@wp.struct
class _Anchors:
    neighbors: wp.array2d[int]
    samples: wp.array[wp.uint64]
    held: wp.array[wp.uint64]  # cells with an anchored corner
    near: wp.array[wp.uint64]  # cells beside those; any other has no anchored sample within two voxels
    loose: wp.array[wp.uint64]  # cells with an inner corner that is not anchored


@wp.func
def _anchors_around(anchors: _Anchors, leaf: int, cell: wp.vec3i) -> wp.uint64:
    """Of the 4³ samples around a cell, with bit 16·x + 4·y + z for each. A missing leaf has none near a triangle."""
    found = wp.uint64(0)
    for line in range(16):
        low = locate(anchors.neighbors, leaf, cell + wp.vec3i((line >> 2) - 1, (line & 3) - 1, -1))
        high = locate(anchors.neighbors, leaf, cell + wp.vec3i((line >> 2) - 1, (line & 3) - 1, 2))
        below = wp.where(low[0] < 0, NO_BITS, byte_of(anchors.samples[wp.max(low[0], 0)], low[1] >> 3))
        above = wp.where(high[0] < 0, NO_BITS, byte_of(anchors.samples[wp.max(high[0], 0)], low[1] >> 3))
        four = ((below | (above << wp.uint64(8))) >> wp.uint64(low[1] & 7)) & wp.uint64(15)
        found |= four << wp.uint64(4 * line)
    return found


@wp.func
def _is_covered(box: _Box, cell: wp.vec3, around: wp.uint64) -> bool:
    """Whether one of the anchors around a cell is within two voxels of the whole box."""
    left = wp.uint64(around)
    while left != NO_BITS:
        place = lowest_bit(left)
        left &= left - ONE_BIT
        sample = cell + wp.vec3(wp.vec3i(place >> 4, (place >> 2) & 3, place & 3) - wp.vec3i(1))
        if wp.length_sq(high_corner(sample - box.low, box.high - sample, wp.vec3())) < _KEPT_WITHIN_SQUARED:
            return True
    return False


@wp.func
def _is_lost(anchors: _Anchors, triangle: _Triangle, bounds: _Box, leaf: int, x: int, place: int) -> bool:
    """Part 0 is the whole cell. If that is not clearly kept, its eighths give tighter boxes."""
    cell = wp.vec3i(x, place >> 3, place & 7)
    around = wp.uint64(0)
    part = int(0)
    while part <= 8:
        offset = wp.vec3(wp.vec3i((part >> 2) & 1, (part >> 1) & 1, part & 1)) * 0.5
        box = _around_part(triangle, bounds, wp.vec3(cell) + offset, wp.where(part == 0, 1.0, 0.5))
        kept = wp.min(box.high - box.low) < 0.0
        if not kept:
            if part == 0:
                if has_bit(anchors.loose[8 * leaf + x] | ~anchors.near[8 * leaf + x], place):
                    return True
                around = _anchors_around(anchors, leaf, cell)
            kept = _is_covered(box, wp.vec3(cell), around)
        if kept == (part == 0):
            return not kept
        part += 1
    return False


@wp.func
def _on_plane(triangle: _Triangle, x: int, y: int, lowest: int, highest: int) -> wp.uint64:
    """The cells of one column, from `lowest` to `highest`, that the triangle's plane touches, as bits of their word."""
    normal = triangle.normal
    half_width = 0.5 * (wp.abs(normal[0]) + wp.abs(normal[1]) + wp.abs(normal[2])) + _SLACK
    rise = wp.div_approx(1.0, wp.where(wp.abs(normal[2]) < 1.0e-5, 1.0e-5, normal[2]))
    middle = -wp.dot(normal, wp.vec3(float(x) + 0.5, float(y) + 0.5, 0.5) - triangle.left_end) * rise
    low = greater(wp.ceil(middle - half_width * wp.abs(rise)), float(lowest))
    high = lesser(wp.floor(middle + half_width * wp.abs(rise)), float(highest))
    return wp.uint64(span(int(low), int(high))) << wp.uint64(8 * y)


@wp.kernel
def _find_endangered(
    first: int,
    patches: PatchView,
    faces: wp.array[wp.vec3i],
    frames: wp.array[wp.mat44],
    input_faces: int,
    pairs: PairView,
    anchors: _Anchors,
    sharers: int,
    endangered: wp.array[wp.uint64],
    thin_meshes: wp.array[int],
    thin_patches: wp.array[int],
) -> None:
    """Some threads share a pair. Each takes columns from all over its leaf, so that no face leaves them uneven work."""
    entry = pairs.entries[(first + wp.tid()) // sharers]
    sharer = (first + wp.tid()) % sharers
    f = entry[0]
    leaf = entry[2]
    if (entry[1] & IN_CELLS) == 0 or f >= input_faces:
        return
    doubtful = wp.uint64(0)
    for word in range(8):
        doubtful |= ~anchors.held[8 * leaf + word] | anchors.loose[8 * leaf + word]
    if doubtful == NO_BITS:
        return
    corner = wp.vec3(leaf_of_id(pairs.leaf_ids[leaf]) * 8)
    face = faces[f]
    a = patches.points[face[0]] - corner
    b = patches.points[face[1]] - corner
    c = patches.points[face[2]] - corner
    bounds = _Box(low_corner(a, b, c), high_corner(a, b, c))
    begin = wp.max(wp.vec3i(bounds.low), wp.vec3i())
    last = wp.min(wp.vec3i(bounds.high), wp.vec3i(7))
    triangle = _triangle_in(fetch_frame(frames, f), corner)
    patch = patches.sides[f] >> 1  # -1 for a face that welding has collapsed
    # List the doubtful cells on the triangle's plane first: GPU threads then test their cells in step.
    cells = Mask()
    flagged = bool(False)
    if patch >= 0:
        flagged = thin_patches[patch] != 0
    for word in range(begin[0], last[0] + 1):
        doubtful = ~anchors.held[8 * leaf + word] | anchors.loose[8 * leaf + word]
        if flagged:  # then a cell that another face has shown to be in danger has nothing more to tell
            doubtful &= ~endangered[8 * leaf + word]
        for y in range(begin[1] + ((sharer + 3 * word) & (sharers - 1)), last[1] + 1, sharers):
            if byte_of(doubtful, y) != NO_BITS:
                cells[word] = cells[word] | (doubtful & _on_plane(triangle, word, y, begin[2], last[2]))
    x = int(begin[0] - 1)
    found = wp.uint64(0)
    left = wp.uint64(0)
    while x <= last[0]:
        if left != NO_BITS:
            place = lowest_bit(left)
            left &= left - ONE_BIT
            found |= wp.where(_is_lost(anchors, triangle, bounds, leaf, x, place), bit(place), NO_BITS)
        while left == NO_BITS and x <= last[0]:
            if found != NO_BITS:
                or_uint64(endangered, 8 * leaf + x, found)
                if not flagged:
                    thin_meshes[mesh_of_face(patches.members, f)] = 1
                    if patch >= 0:
                        thin_patches[patch] = 1
            found = wp.uint64(0)
            x += 1
            left = wp.where(x <= last[0], cells[x & 7], NO_BITS)


def _find_anchors(solid: Occupancy) -> _Anchors:
    neighbors = solid.neighbors
    anchored = solid.cores()
    for _ in range(ANCHOR_STEPS):
        anchored = stepped(anchored, neighbors, EDGES, within=solid.inside)
    held = stepped(anchored, neighbors, CELL_CORNERS)
    near = stepped(held, neighbors, CORNERS)
    loose = stepped(less(solid.inside, anchored), neighbors, CELL_CORNERS)
    return make(_Anchors, neighbors=neighbors, samples=anchored, held=held, near=near, loose=loose)


def find_thin_parts(
    triangles: Triangles, patches: Patches, view: PatchView, pairs: Pairs, solid: Occupancy
) -> ThinParts:
    device = solid.device
    endangered = zeros(solid.inside.size, wp.uint64, device)
    flags = zeros(patches.count + patches.meshes, wp.int32, device)
    thin_meshes, thin_patches = divided(flags, patches.meshes, patches.count)
    # A large face has many cells in each leaf. A GPU would wait for the one thread that took them all.
    sharers = subgroup_threads(device, _SHARERS) if pairs.count < _MANY_PAIRS else 1
    launch(
        _find_endangered,
        pairs.count * sharers,
        device,
        view,
        triangles.faces,
        triangles.frames,
        triangles.input_faces,
        pairs.view,
        _find_anchors(solid),
        sharers,
        endangered,
        thin_meshes,
        thin_patches,
        grain=512,
    )
    return ThinParts(endangered, flags)
