"""The surface, cut by the planes. A piece of the solid has the hull of its fragments and its cell's inner corners."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._bvh.layout import corners_of, xyz
from warpvdb._collider.parts import height_over, starts_of
from warpvdb._collider.solids import FAR, Solid, Solids, contains
from warpvdb._runtime.atomics import max_int32, min_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read_array, reinterpreted, upload, upload_int32, zeros
from warpvdb._runtime.ordering import prefix_sums
from warpvdb._runtime.search import run_of

wp.set_module_options(FORWARD_ONLY)

ON_PLANE = wp.constant(2e-6)  # a corner this near a plane is not cut off
NEAR_PLANE = wp.constant(2e-4)  # a plane this near to all of a fragment is meant to run along it
_INSET_PASSES = wp.constant(32)
_LAST_CORNER = wp.constant(4)
_ALL_CORNERS = wp.constant(7)


@wp.struct
class Fragment:
    """A triangle of the surface, or part of one."""

    corners: wp.mat33
    normal: wp.vec3
    listed: int  # a bit for each corner that goes into the hull. Other fragments of its piece list the rest


@wp.func
def _fragment(a: wp.vec3, b: wp.vec3, c: wp.vec3, normal: wp.vec3, listed: int) -> Fragment:
    fragment = Fragment()
    fragment.corners = wp.matrix_from_rows(a, b, c)
    fragment.normal = normal
    fragment.listed = listed
    return fragment


@wp.kernel
def _choose_listers(first: int, faces: wp.array2d[int], listers: wp.array[int]) -> None:
    """A thread offers one face's corner to list its vertex."""
    corner = first + wp.tid()
    min_int32(listers, faces[corner // 3, corner % 3], corner)


@wp.kernel
def _start(
    first: int,
    faces: wp.array2d[int],
    order: wp.array[int],
    corners: wp.array[wp.vec4],
    listers: wp.array[int],
    offset: int,
    fragments: wp.array[Fragment],
) -> None:
    """A thread makes one stored triangle a fragment."""
    triangle = first + wp.tid()
    face = order[triangle]
    a, b, c = corners_of(corners, triangle)
    listed = int(0)
    for corner in range(3):
        listed |= int(listers[faces[face, corner]] == 3 * face + corner) << corner
    normal = wp.cross(wp.vec3d(b) - wp.vec3d(a), wp.vec3d(c) - wp.vec3d(a))
    fragments[offset + triangle] = _fragment(a, b, c, wp.vec3(wp.normalize(normal)), listed)


def whole_surfaces(solids: Solids) -> tuple[wp.array, list[tuple[int, int]]]:
    """The fragments before any cut, and each mesh's span of them."""
    device = solids.device
    fragments = empty(sum(fit.mesh.num_faces for fit in solids.fits), Fragment, device)
    spans = [(0, 0)]
    for fit in solids.fits:
        faces = fit.mesh.faces
        offset = spans[-1][1]
        listers = full(fit.mesh.num_vertices, faces.size, wp.int32, device)
        launch(_choose_listers, faces.size, device, faces, listers)
        launch(_start, faces.shape[0], device, faces, fit.tree.order, fit.corners, listers, offset, fragments)
        spans.append((offset, offset + faces.shape[0]))
    return fragments, spans[1:]


@wp.struct
class Spans:
    """Some pieces' fragments, numbered through."""

    fragments: wp.array[Fragment]
    begins: wp.array[int]  # each piece's first row of `fragments`
    starts: wp.array[int]  # each piece's first number, and their total


def spans_of(fragments: wp.array, spans: Sequence[tuple[int, int]]) -> tuple[Spans, int]:
    """With the number of fragments in them."""
    lengths = [end - begin for begin, end in spans]
    made = Spans()
    made.fragments = fragments
    made.begins = upload_int32(np.array([begin for begin, _ in spans]), fragments.device)
    made.starts = starts_of(lengths, fragments.device)
    return made, sum(lengths)


@wp.func
def fragment_at(spans: Spans, piece: int, number: int) -> Fragment:
    return spans.fragments[spans.begins[piece] + number - spans.starts[piece]]


@wp.func
def _heights(fragment: Fragment, plane: wp.vec4) -> wp.vec3:
    return fragment.corners * xyz(plane) - wp.vec3(plane[3])


@wp.kernel
def _find_flush(first: int, spans: Spans, planes: wp.array[wp.vec4], shifts: wp.array[int]) -> None:
    """A thread notes how far its piece's plane must move, up or down, to clear one fragment that runs along it."""
    number = first + wp.tid()
    piece = run_of(spans.starts, number)
    if piece >= planes.shape[0]:
        return
    fragment = fragment_at(spans, piece, number)
    facing = wp.dot(fragment.normal, xyz(planes[piece]))
    heights = _heights(fragment, planes[piece]) * wp.sign(facing)
    if wp.abs(facing) > 0.999 and wp.max(wp.abs(heights)) < NEAR_PLANE and wp.max(heights) > 0.5 * ON_PLANE:
        max_int32(shifts, 2 * piece + int(facing < 0.0), wp.cast(wp.max(heights), wp.int32))


@wp.kernel
def _clear_flush(first: int, shifts: wp.array[int], planes: wp.array[wp.vec4]) -> None:
    """A thread moves one plane. Else a sliver of a flat side could go to the half in front, and stretch its hull."""
    piece = first + wp.tid()
    up = wp.cast(shifts[2 * piece], wp.float32)
    down = wp.cast(shifts[2 * piece + 1], wp.float32)
    planes[piece] = planes[piece] + wp.vec4(0.0, 0.0, 0.0, wp.where(up >= down, up, -down))


_Polygon = wp.types.matrix((4, 3), wp.float32)


@wp.func
def _below(fragment: Fragment, plane: wp.vec4, wins_ties: bool) -> tuple[_Polygon, int, int]:  # type: ignore[valid-type]
    """What lies below a plane: up to four corners, their number, and which of the first three are listed."""
    heights = _heights(fragment, plane)
    polygon = _Polygon()
    count = int(0)
    if wp.min(heights) >= -ON_PLANE:
        # One that lies in the plane goes with the solid behind it.
        facing = wp.dot(fragment.normal, xyz(plane))
        if wp.max(heights) > ON_PLANE or facing < 0.0 or (facing == 0.0 and not wins_ties):
            return polygon, 0, 0
    for corner in range(3):
        here = heights[corner]
        there = heights[(corner + 1) % 3]
        if here <= ON_PLANE:
            polygon[count] = fragment.corners[corner]
            count += 1
        if wp.min(here, there) < -ON_PLANE and wp.max(here, there) > ON_PLANE:
            polygon[count] = wp.lerp(
                fragment.corners[corner], fragment.corners[(corner + 1) % 3], here / (here - there)
            )
            count += 1
    return polygon, count, wp.where(wp.max(heights) < -ON_PLANE, fragment.listed, _ALL_CORNERS)


@wp.func
def _tally(fragments: int, points: int) -> wp.int64:
    """Two counts that one prefix sum adds up."""
    return wp.int64(fragments) | (wp.int64(points) << wp.int64(32))


@wp.kernel
def _split(
    first: int,
    spans: Spans,
    planes: wp.array[wp.vec4],
    listing: int,
    writes: bool,
    tallies: wp.array[wp.int64],
    halves: wp.array[Fragment],
    points: wp.array[wp.vec3],
) -> None:
    """A thread counts or writes what one fragment leaves in each half of its piece.

    Pieces past the planes stay whole, and only the first `listing` pieces list their points.
    """
    number = first + wp.tid()
    piece = run_of(spans.starts, number)
    fragment = fragment_at(spans, piece, number)
    plane = wp.vec4(1.0, 0.0, 0.0, FAR)
    if piece < planes.shape[0]:
        plane = planes[piece]
    for side in range(2):
        slot = number + spans.starts[piece + side]
        polygon, count, listed = _below(fragment, plane * float(1 - 2 * side), side == 0)
        row = int(0)
        point_row = int(0)
        if writes:
            row = int(tallies[slot] & wp.int64(0xFFFFFFFF))
            point_row = int(tallies[slot] >> wp.int64(32))
        for corner in range(count):
            if piece < listing and (corner == 3 or (listed >> corner) & 1 != 0):
                if writes:
                    points[point_row] = polygon[corner]
                point_row += 1
            if corner >= 2:
                if writes:
                    own = wp.where(corner == 2, listed, _LAST_CORNER)
                    halves[row] = _fragment(polygon[0], polygon[corner - 1], polygon[corner], fragment.normal, own)
                row += 1
        if not writes:
            tallies[slot] = _tally(row, point_row)


@wp.kernel
def _find_ends(first: int, starts: wp.array[int], tallies: wp.array[wp.int64], ends: wp.array[wp.int64]) -> None:
    """A thread reads the tally before one half."""
    half = first + wp.tid()
    ends[half] = tallies[starts[half // 2] + starts[(half + 1) // 2]]


def rows_of(vectors: wp.array) -> np.ndarray:
    """A copy of float32 vectors on the host. For a few it is quicker than `numpy`."""
    width = wp.types.type_size(vectors.dtype)
    return read_array(reinterpreted(vectors, wp.float32)).reshape(-1, width) if vectors.size else np.zeros((0, width))


class Halves(NamedTuple):
    """Two entries for each piece: below its plane, and above. A piece with no plane is all below."""

    fragments: wp.array
    spans: list[tuple[int, int]]
    points: list[np.ndarray]


def split(fragments: wp.array, pieces: Sequence[tuple[int, int]], planes: wp.array, listing: int) -> Halves:
    """Cuts the first pieces by `planes`, which may move a little. Fragments of no piece are dropped."""
    device = fragments.device
    spans, count = spans_of(fragments, pieces)
    if planes.size:
        shifts = zeros(2 * planes.size, wp.int32, device)
        cut = sum(end - begin for begin, end in pieces[: planes.size])
        launch(_find_flush, cut, device, spans, planes, shifts)
        launch(_clear_flush, planes.size, device, shifts, planes)
    tallies = empty(2 * count + 1, wp.int64, device)
    ends = empty(2 * len(pieces) + 1, wp.int64, device)
    launch(_split, count, device, spans, planes, listing, False, tallies, None, None, grain=2048)
    prefix_sums(tallies, tallies.size)
    launch(_find_ends, ends.size, device, spans.starts, tallies, ends)
    point_rows, rows = (each.tolist() for each in np.divmod(read_array(ends), 1 << 32))
    halves = empty(rows[-1], Fragment, device)
    points = empty(point_rows[-1], wp.vec3, device)
    launch(_split, count, device, spans, planes, listing, True, tallies, halves, points, grain=2048)
    listed = np.split(rows_of(points).astype(np.float64), point_rows[1 : 2 * listing])
    return Halves(halves, list(zip(rows, rows[1:], strict=False)), listed)


@wp.func
def _meet(one: wp.vec4, two: wp.vec4, three: wp.vec4, inset: float) -> tuple[wp.vec3, bool]:
    """The point that is `inset` below three planes, and whether there is one."""
    a = wp.vec3d(xyz(one))
    b = wp.vec3d(xyz(two))
    c = wp.vec3d(xyz(three))
    volume = wp.dot(a, wp.cross(b, c))
    if wp.abs(volume) < wp.float64(1.0e-9):
        return wp.vec3(), False
    point = wp.cross(b, c) * (wp.float64(one[3]) - wp.float64(inset))
    point += wp.cross(c, a) * (wp.float64(two[3]) - wp.float64(inset))
    point += wp.cross(a, b) * (wp.float64(three[3]) - wp.float64(inset))
    return wp.vec3(point / volume), True


@wp.kernel
def _find_inner_corners(
    first: int,
    solids: wp.array[Solid],
    meshes: wp.array[int],
    starts: wp.array[int],
    planes: wp.array[wp.vec4],
    triples: wp.array[wp.vec4i],
    corners: wp.array[wp.vec4],
) -> None:
    """A thread tells if three planes meet in a corner of their cell that is in the solid. If so, its w is 1."""
    i = first + wp.tid()
    cell = triples[i][3]
    one = planes[starts[cell] + triples[i][0]]
    two = planes[starts[cell] + triples[i][1]]
    three = planes[starts[cell] + triples[i][2]]
    corner, counts = _meet(one, two, three, 0.0)
    counts = counts and wp.max(wp.abs(corner)) <= 1.0
    for row in range(starts[cell], starts[cell + 1]):
        counts = counts and height_over(planes[row], corner) <= ON_PLANE
    if counts:
        # The corner itself may lie on a face whose solid is in the next cell.
        within, _exists = _meet(one, two, three, 2.0 * ON_PLANE)
        if wp.length(within - corner) > NEAR_PLANE:  # planes that barely cross
            within = corner - 2.0 * ON_PLANE * wp.normalize(xyz(one) + xyz(two) + xyz(three))
        # Where more than three planes meet, that point may lie in the next cell.
        for _pass in range(_INSET_PASSES):
            for row in range(starts[cell], starts[cell + 1]):
                within -= wp.max(height_over(planes[row], within) + 2.0 * ON_PLANE, 0.0) * xyz(planes[row])
        counts = contains(solids[meshes[cell]], within)
    corners[i] = wp.vec4(corner[0], corner[1], corner[2], float(counts))


def inner_corners(solids: Solids, meshes: Sequence[int], cells: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each cell, given by the planes that it lies below, its corners that are in its mesh's solid."""
    device = solids.device
    most = np.arange(max(map(len, cells)))
    # In this order, the triples of fewer planes come first.
    triples = np.argwhere((most[:, None, None] > most[:, None]) & (most[:, None] > most))
    counts = [len(cell) * (len(cell) - 1) * (len(cell) - 2) // 6 for cell in cells]
    if not sum(counts):
        return [np.zeros((0, 3))] * len(cells)
    owners = np.repeat(np.arange(len(cells)), counts)
    rows = np.column_stack([np.concatenate([triples[:count] for count in counts]), owners])
    corners = empty(len(rows), wp.vec4, device)
    launch(
        _find_inner_corners,
        len(rows),
        device,
        solids.table,
        upload_int32(np.array(meshes), device),
        starts_of([len(cell) for cell in cells], device),
        upload(np.concatenate(cells, dtype=np.float32), wp.vec4, device),
        upload(rows.astype(np.int32), wp.vec4i, device),
        corners,
        grain=512,
    )
    found = rows_of(corners)
    kept = found[:, 3] > 0
    return np.split(found[kept, :3].astype(np.float64), np.searchsorted(owners[kept], np.arange(1, len(cells))))
