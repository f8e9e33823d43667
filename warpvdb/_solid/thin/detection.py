"""Finding what the samples would lose: sheets, wires, and parts of solids thinner than about two voxels.

Inner samples are anchored if they join a wholly inner cell within a few steps. A triangle is in danger where it
touches a cell with an inner corner that is not anchored, or strays more than two voxels from every anchored sample.
"""

from dataclasses import dataclass

import numpy as np
import warp as wp

from warpvdb._grid.masks import Mask, span
from warpvdb._grid.nearby import FULL_LEAF, locate, word_aside
from warpvdb._runtime.atomics import or_uint64
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, bit, has_bit, lowest_bit
from warpvdb._runtime.blocks import divided
from warpvdb._runtime.lanes import greater, high_corner, lesser, low_corner
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read_array, zeros
from warpvdb._runtime.records import record
from warpvdb._runtime.structs import make
from warpvdb._solid.binning.leaf_ids import leaf_of_id
from warpvdb._solid.binning.morphology import corners_of_cells, full_cells
from warpvdb._solid.binning.occupancy import Occupancy
from warpvdb._solid.binning.pairs import IN_CELLS, Pairs, PairView
from warpvdb._solid.distance.planes import TrianglePlane, triangle_plane, unit_length
from warpvdb._solid.thresholds import ANCHOR_STEPS
from warpvdb._solid.topology.patches import Patches, PatchView
from warpvdb._solid.triangles import Triangles, mesh_of_face

wp.set_module_options(FORWARD_ONLY)

_KEPT_WITHIN_SQUARED = wp.constant(3.98)  # the promise is two voxels
_MANY_PAIRS = 2**23  # they fill a GPU by themselves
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


@wp.kernel
def _spread_anchors(
    first: int,
    anchored: wp.array[wp.uint64],
    inside: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    result: wp.array[wp.uint64],
) -> None:
    """A thread anchors the inner samples of one word that share a face or an edge with an anchored one."""
    i = first + wp.tid()
    word = anchored[i]
    if word != inside[i]:
        for dx in range(-1, 2):
            for dy in range(-1, 2):
                for dz in range(-1, 2):
                    if dx * dy * dz == 0:
                        word |= word_aside(anchored, neighbors, i, dx, dy, dz)
    result[i] = word & inside[i]


@wp.kernel
def _sort_cells(
    first: int,
    anchored: wp.array[wp.uint64],
    inside: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    held: wp.array[wp.uint64],
    loose: wp.array[wp.uint64],
) -> None:
    """A thread marks one word's cells that have an anchored corner, and those with a loose inner one."""
    i = first + wp.tid()
    some = wp.uint64(0)
    free = wp.uint64(0)
    for corner in range(8):
        word = word_aside(anchored, neighbors, i, corner >> 2, (corner >> 1) & 1, corner & 1)
        some |= word
        free |= word_aside(inside, neighbors, i, corner >> 2, (corner >> 1) & 1, corner & 1) & ~word
    held[i] = some
    loose[i] = free


@wp.kernel
def _add_remote_cells(
    first: int, held: wp.array[wp.uint64], neighbors: wp.array2d[int], hopeless: wp.array[wp.uint64]
) -> None:
    """A thread takes one word. A cell with no held one beside it has no anchored sample within two voxels."""
    i = first + wp.tid()
    near = wp.uint64(0)
    for dx in range(-1, 2):
        for dy in range(-1, 2):
            for dz in range(-1, 2):
                near |= word_aside(held, neighbors, i, dx, dy, dz)
    hopeless[i] = hopeless[i] | ~near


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
def _around_part(triangle: TrianglePlane, bounds: _Box, low: wp.vec3, size: float) -> _Box:
    """A box around the part of a triangle that lies in a cube; inverted if none does."""
    box = _Box(wp.max(low, bounds.low), wp.min(low + wp.vec3(size), bounds.high))
    box = _cut(_cut(box, triangle.normal, triangle.a), -triangle.normal, triangle.a)
    box = _cut(box, unit_length(wp.cross(triangle.ab, triangle.normal)), triangle.a)
    box = _cut(box, unit_length(wp.cross(triangle.bc, triangle.normal)), triangle.a + triangle.ab)
    return _cut(box, unit_length(wp.cross(triangle.ca, triangle.normal)), triangle.a)


@wp.func
def _covers(ijk: wp.vec3i, box: _Box, anchored: wp.array[wp.uint64], neighbors: wp.array2d[int], leaf: int) -> bool:
    """Whether a sample is anchored and within two voxels of the whole box."""
    if wp.length_sq(wp.max(wp.vec3(ijk) - box.low, box.high - wp.vec3(ijk))) >= _KEPT_WITHIN_SQUARED:
        return False
    at = locate(neighbors, leaf, ijk)
    if at[0] < 0:
        return at[0] == FULL_LEAF
    return has_bit(anchored[at[0]], at[1])


@wp.func
def _is_kept(box: _Box, normal: wp.vec3, anchored: wp.array[wp.uint64], neighbors: wp.array2d[int], leaf: int) -> bool:
    middle = (box.low + box.high) * 0.5 + wp.vec3(8.5)
    for side in range(2):  # nearly always, the sample just behind the triangle will do
        if _covers(wp.vec3i(middle + normal * (1.8 * float(side) - 0.9)) - wp.vec3i(8), box, anchored, neighbors, leaf):
            return True
    begin = wp.vec3i(box.high + wp.vec3(8.0)) - wp.vec3i(9)
    end = wp.vec3i(box.low + wp.vec3(8.0)) - wp.vec3i(5)
    for x in range(begin[0], end[0]):
        for y in range(begin[1], end[1]):
            for z in range(begin[2], end[2]):
                if _covers(wp.vec3i(x, y, z), box, anchored, neighbors, leaf):
                    return True
    return False


@wp.func
def _on_plane(triangle: TrianglePlane, x: int, begin: wp.vec3i, last: wp.vec3i) -> wp.uint64:
    """Word `x` of the cells from `begin` to `last` that the triangle's plane touches."""
    normal = triangle.normal
    half_width = 0.5 * (wp.abs(normal[0]) + wp.abs(normal[1]) + wp.abs(normal[2])) + _SLACK
    rise = wp.div_approx(1.0, wp.where(wp.abs(normal[2]) < 1.0e-5, 1.0e-5, normal[2]))
    word = wp.uint64(0)
    for y in range(begin[1], last[1] + 1):
        middle = -wp.dot(normal, wp.vec3(float(x) + 0.5, float(y) + 0.5, 0.5) - triangle.a) * rise
        low = greater(wp.ceil(middle - half_width * wp.abs(rise)), float(begin[2]))
        high = lesser(wp.floor(middle + half_width * wp.abs(rise)), float(last[2]))
        word |= wp.uint64(span(int(low), int(high))) << wp.uint64(8 * y)
    return word


@wp.struct
class _Anchors:
    neighbors: wp.array2d[int]
    samples: wp.array[wp.uint64]
    held: wp.array[wp.uint64]  # cells with an anchored corner
    hopeless: wp.array[wp.uint64]  # cells in which any triangle is in danger


@wp.func
def _is_lost(anchors: _Anchors, triangle: TrianglePlane, bounds: _Box, leaf: int, x: int, place: int) -> bool:
    """Part 0 is the whole cell. If that is not clearly kept, its eighths give tighter boxes."""
    cell = wp.vec3(wp.vec3i(x, place >> 3, place & 7))
    part = int(0)
    while part <= 8:
        offset = wp.vec3(wp.vec3i((part >> 2) & 1, (part >> 1) & 1, part & 1)) * 0.5
        box = _around_part(triangle, bounds, cell + offset, wp.where(part == 0, 1.0, 0.5))
        kept = wp.min(box.high - box.low) < 0.0
        if not kept:
            if has_bit(anchors.hopeless[8 * leaf + x], place):
                return True
            kept = _is_kept(box, triangle.normal, anchors.samples, anchors.neighbors, leaf)
        if kept == (part == 0):
            return not kept
        part += 1
    return False


@wp.kernel
def _find_endangered(
    first: int,
    patches: PatchView,
    faces: wp.array[wp.vec3i],
    input_faces: int,
    pairs: PairView,
    anchors: _Anchors,
    words_each: int,
    endangered: wp.array[wp.uint64],
    thin_meshes: wp.array[int],
    thin_patches: wp.array[int],
) -> None:
    """A thread takes a pair's cells in `words_each` of the leaf's words."""
    item = first + wp.tid()
    entry = pairs.entries[item // (8 // words_each)]
    first_word = (item * words_each) & 7
    f = entry[0]
    leaf = entry[2]
    if (entry[1] & IN_CELLS) == 0 or f >= input_faces:
        return
    doubtful = NO_BITS
    for word in range(first_word, first_word + words_each):
        doubtful |= ~anchors.held[8 * leaf + word] | anchors.hopeless[8 * leaf + word]
    if doubtful == NO_BITS:
        return
    corner = wp.vec3(leaf_of_id(pairs.leaf_ids[leaf]) * 8)
    face = faces[f]
    a = patches.points[face[0]] - corner
    b = patches.points[face[1]] - corner
    c = patches.points[face[2]] - corner
    bounds = _Box(low_corner(a, b, c), high_corner(a, b, c))
    begin = wp.max(wp.vec3i(bounds.low), wp.vec3i(first_word, 0, 0))
    last = wp.min(wp.vec3i(bounds.high), wp.vec3i(first_word + words_each - 1, 7, 7))
    if begin[0] > last[0]:
        return
    triangle = triangle_plane(a, b, c)
    patch = patches.sides[f] >> 1  # -1 for a face that welding has collapsed
    # List the doubtful cells on the triangle's plane first: GPU threads then test their cells in step.
    cells = Mask()
    flagged = bool(False)
    if patch >= 0:
        flagged = thin_patches[patch] != 0
    for word in range(begin[0], last[0] + 1):
        doubtful = ~anchors.held[8 * leaf + word] | anchors.hopeless[8 * leaf + word]
        if flagged:  # then a cell that another face has shown to be in danger has nothing more to tell
            doubtful &= ~endangered[8 * leaf + word]
        if doubtful != NO_BITS:
            cells[word] = doubtful & _on_plane(triangle, word, begin, last)
    x = int(begin[0])
    found = wp.uint64(0)
    left = cells[x]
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


def find_thin_parts(
    triangles: Triangles, patches: Patches, view: PatchView, pairs: Pairs, occupancy: Occupancy, *, in_doubt: bool
) -> ThinParts:
    """`in_doubt` says that many parts may be thin, which changes only how the work is shared out."""
    device = occupancy.device
    words = 8 * occupancy.count
    inside = occupancy.inside
    neighbors = occupancy.neighbors
    spare = full_cells(inside, neighbors)
    hopeless = empty(words, wp.uint64, device)
    anchored = corners_of_cells(spare, neighbors)
    for _ in range(ANCHOR_STEPS):
        launch(_spread_anchors, words, device, anchored, inside, neighbors, spare)
        anchored, spare = spare, anchored
    held = spare
    launch(_sort_cells, words, device, anchored, inside, neighbors, held, hopeless, grain=4096)
    launch(_add_remote_cells, words, device, held, neighbors, hopeless, grain=4096)
    endangered = zeros(words, wp.uint64, device)
    flags = zeros(patches.count + patches.meshes, wp.int32, device)
    thin_meshes, thin_patches = divided(flags, patches.meshes, patches.count)
    anchors = make(_Anchors, neighbors=neighbors, samples=anchored, held=held, hopeless=hopeless)
    # A large face has many cells in each leaf. A GPU would wait for the one thread that took them all.
    words_each = 1 if device.is_cuda and in_doubt and pairs.count < _MANY_PAIRS else 8
    launch(
        _find_endangered,
        pairs.count * 8 // words_each,
        device,
        view,
        triangles.faces,
        triangles.input_faces,
        pairs.view,
        anchors,
        words_each,
        endangered,
        thin_meshes,
        thin_patches,
        grain=512,
    )
    return ThinParts(endangered, flags)
