"""Sharp edges and corners, put back into a marching cubes surface, after Kobbelt et al. (2001).

A mesh edge whose ends lie on different planes gets a vertex where those planes meet, and a face with three such
edges gets one at the corner. Splitting cannot open or pinch a surface. Any split that would leave a face without
area, or two vertices in one place, is taken back.
"""

import numpy as np
import warp as wp

from warpvdb._mesh.adjacency import first_equal_row, next_edge, twin_edges
from warpvdb._mesh.reals import Reals, load_row, reals, store_row
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, reinterpreted, zeros
from warpvdb._runtime.ordering import to_offsets
from warpvdb._surface.marching import LOW_HALF, Contour, edge_margin, edge_start, edge_step
from warpvdb._surface.tangents import Tangent

wp.set_module_options(FORWARD_ONLY)

_CREASE = wp.constant(0.94)  # the cosine of 20 degrees: flatter bends are left smooth
_FARTHEST = wp.constant(3.0)  # voxels from the cut-off surface to a feature
_PULL = wp.constant(0.004)  # toward the cut-off surface, which keeps points on one crease apart


@wp.struct
class _Surface:
    edges: wp.array[wp.vec4i]
    tangents: wp.array[Tangent]
    corners: wp.array[int]
    twins: wp.array[int]
    banned: wp.array[wp.uint8]  # faces that must stay whole
    guide: wp.uint64  # or zero
    origin: wp.vec3d
    size: wp.vec3d
    vertices: Reals
    in_float32: bool


@wp.func
def _point(surface: _Surface, v: int, base: wp.vec3i) -> wp.vec3:
    """A vertex, in voxels from `base`."""
    edge = surface.edges[v]
    reach = wp.max(wp.abs(wp.vec3(wp.cw_div(surface.origin, surface.size)) + wp.vec3(edge_start(edge)))) + 1.0
    margin = edge_margin(reach, surface.in_float32)
    return wp.vec3(edge_start(edge) - base) + wp.vec3(edge_step(edge)) * wp.clamp(
        surface.tangents[v].share, margin, 1.0 - margin
    )


@wp.func
def _to_crease(surface: _Surface, a: int, b: int) -> wp.vec4:
    """From the middle of a mesh edge to where its ends' planes meet, and 1 if that is a crease."""
    base = edge_start(surface.edges[a])
    half = (_point(surface, b, base) - _point(surface, a, base)) * 0.5
    one, other = surface.tangents[a].normal, surface.tangents[b].normal
    cosine = wp.dot(one, other)
    to_one, to_other = -wp.dot(one, half), wp.dot(other, half)
    if wp.length_sq(one) * wp.length_sq(other) == 0.0 or wp.abs(cosine) > _CREASE or to_one * to_other < 0.0:
        return wp.vec4()
    step = (one * (to_one - cosine * to_other) + other * (to_other - cosine * to_one)) / (1.0 - cosine * cosine)
    return wp.vec4(step[0], step[1], step[2], wp.where(wp.length(step) < _FARTHEST, 1.0, 0.0))


@wp.func
def _is_split(surface: _Surface, edge: int) -> bool:
    twin = wp.where(surface.twins[edge] < 0, edge, surface.twins[edge])
    if surface.banned[edge // 3] != wp.uint8(0) or surface.banned[twin // 3] != wp.uint8(0):
        return False
    a, b = surface.corners[edge], surface.corners[next_edge(edge)]
    return _to_crease(surface, wp.min(a, b), wp.max(a, b))[3] > 0.0


@wp.func
def _owns(surface: _Surface, edge: int) -> bool:
    return surface.twins[edge] < 0 or surface.twins[edge] > edge


@wp.kernel
def _plan_splits(first: int, surface: _Surface, splits: wp.array[wp.uint8]) -> None:
    edge = first + wp.tid()
    if _owns(surface, edge):
        split = wp.uint8(_is_split(surface, edge))
        splits[edge] = split
        splits[wp.max(edge, surface.twins[edge])] = split


@wp.func
def _split_count(splits: wp.array[wp.uint8], f: int) -> int:
    return int(splits[3 * f]) + int(splits[3 * f + 1]) + int(splits[3 * f + 2])


@wp.func
def _owned_before(surface: _Surface, splits: wp.array[wp.uint8], f: int, end: int) -> int:
    count = int(0)
    for edge in range(3 * f, end):
        count += int(splits[edge]) * int(_owns(surface, edge))
    return count


@wp.kernel
def _tally(first: int, surface: _Surface, splits: wp.array[wp.uint8], tallies: wp.array[wp.int64]) -> None:
    """Faces in the high half, new vertices in the low half."""
    f = first + wp.tid()
    count = _split_count(splits, f)
    vertices = _owned_before(surface, splits, f, 3 * f + 3) + int(count == 3)
    tallies[f] = (wp.int64(wp.where(count == 3, 6, count + 1)) << wp.int64(32)) | wp.int64(vertices)


@wp.func
def _store(surface: _Surface, v: int, base: wp.vec3i, point: wp.vec3) -> None:
    store_row(surface.vertices, v, surface.origin + wp.cw_mul(surface.size, wp.vec3d(base) + wp.vec3d(point)))


@wp.func
def _settle(surface: _Surface, base: wp.vec3i, middle: wp.vec3, step: wp.vec3) -> wp.vec3:
    """Planes overshoot where the surface curves or a third one cuts in, so the guide has the last word."""
    point = middle + step
    if surface.guide != wp.uint64(0):
        found = wp.mesh_query_point_no_sign(surface.guide, wp.vec3(base) + point, _FARTHEST)
        if found.result:
            point = wp.mesh_eval_position(surface.guide, found.face, found.u, found.v) - wp.vec3(base)
    return wp.lerp(point, middle, _PULL)


@wp.func
def _crease_point(surface: _Surface, a: int, b: int, base: wp.vec3i) -> wp.vec3:
    step = _to_crease(surface, a, b)
    middle = (_point(surface, a, base) + _point(surface, b, base)) * 0.5
    return _settle(surface, base, middle, wp.vec3(step[0], step[1], step[2]))


@wp.func
def _corner_point(surface: _Surface, a: int, b: int, c: int, base: wp.vec3i) -> wp.vec3:
    pa, pb, pc = _point(surface, a, base), _point(surface, b, base), _point(surface, c, base)
    na, nb, nc = surface.tangents[a].normal, surface.tangents[b].normal, surface.tangents[c].normal
    middle = (pa + pb + pc) / 3.0
    step = wp.cross(nb, nc) * wp.dot(na, pa - middle) + wp.cross(nc, na) * wp.dot(nb, pb - middle)
    step = (step + wp.cross(na, nb) * wp.dot(nc, pc - middle)) / wp.dot(na, wp.cross(nb, nc))
    if not wp.length(step) < _FARTHEST:
        mean = (_to_crease(surface, a, b) + _to_crease(surface, b, c) + _to_crease(surface, c, a)) / 3.0
        step = wp.vec3(mean[0], mean[1], mean[2])
    return _settle(surface, base, middle, step)


@wp.kernel
def _move_vertices(first: int, surface: _Surface) -> None:
    v = first + wp.tid()
    base = edge_start(surface.edges[v])
    _store(surface, v, base, _point(surface, v, base))


@wp.func
def _put(faces: wp.array2d[int], f: int, a: int, b: int, c: int) -> None:
    faces[f, 0] = a
    faces[f, 1] = b
    faces[f, 2] = c


@wp.kernel
def _split_faces(
    first: int, surface: _Surface, splits: wp.array[wp.uint8], tallies: wp.array[wp.int64], faces: wp.array2d[int]
) -> None:
    f = first + wp.tid()
    count = _split_count(splits, f)
    # Turn the face so that its first edge is split and, of two, its second.
    turn = int(0)
    for k in range(3):
        if splits[3 * f + k] != wp.uint8(0) and splits[3 * f + (k + 2) % 3] == wp.uint8(0):
            turn = k
    old, new = wp.vec3i(), wp.vec3i()
    side = int(0)
    while side < 3:
        edge = 3 * f + (turn + side) % 3
        old[side] = surface.corners[edge]
        if splits[edge] != wp.uint8(0):
            owner = wp.where(_owns(surface, edge), edge, surface.twins[edge])
            v = (
                surface.edges.shape[0]
                + int(tallies[owner // 3] & LOW_HALF)
                + _owned_before(surface, splits, owner // 3, owner)
            )
            new[side] = v
            if owner == edge:
                a, b = surface.corners[edge], surface.corners[next_edge(edge)]
                base = edge_start(surface.edges[a])
                _store(surface, v, base, _crease_point(surface, wp.min(a, b), wp.max(a, b), base))
        side += 1

    at = int(tallies[f] >> wp.int64(32))
    if count == 0:
        _put(faces, at, old[0], old[1], old[2])
    elif count == 1:
        _put(faces, at, old[0], new[0], old[2])
        _put(faces, at + 1, new[0], old[1], old[2])
    elif count == 2:
        _put(faces, at, new[0], old[1], new[1])
        _put(faces, at + 1, old[0], new[0], new[1])
        _put(faces, at + 2, old[0], new[1], old[2])
    else:
        hub = surface.edges.shape[0] + int(tallies[f + 1] & LOW_HALF) - 1
        home = edge_start(surface.edges[old[0]])
        _store(surface, hub, home, _corner_point(surface, old[0], old[1], old[2], home))
        for k in range(3):
            _put(faces, at + 2 * k, old[k], new[k], hub)
            _put(faces, at + 2 * k + 1, new[k], old[(k + 1) % 3], hub)


@wp.kernel
def _ban_faults(
    first: int,
    surface: _Surface,
    tallies: wp.array[wp.int64],
    faces: wp.array2d[int],
    firsts: wp.array[int],
    faults: wp.array[int],
) -> None:
    f = first + wp.tid()
    begin, end = int(tallies[f] >> wp.int64(32)), int(tallies[f + 1] >> wp.int64(32))
    if end - begin == 1:
        return
    for part in range(begin, end):
        a, b, c = faces[part, 0], faces[part, 1], faces[part, 2]
        ab = load_row(surface.vertices, b) - load_row(surface.vertices, a)
        ac = load_row(surface.vertices, c) - load_row(surface.vertices, a)
        flat = wp.length_sq(wp.cross(ab, ac)) <= wp.float64(1.0e-16) * wp.length_sq(ab) * wp.length_sq(ac)
        if flat or firsts[a] != a or firsts[b] != b or firsts[c] != c:
            surface.banned[f] = wp.uint8(1)
            faults[0] = 1


def sharpen(
    contour: Contour, tangents: wp.array, voxel_size: np.ndarray, origin: np.ndarray, guide: wp.Mesh | None
) -> tuple[wp.array, wp.array]:
    """Vertices and faces for the contour of one grid. `guide` holds the true triangles, in its voxel units."""
    device, dtype, count = tangents.device, contour.vertices.dtype, contour.faces.shape[0]
    surface = _Surface()
    surface.edges, surface.tangents, surface.corners = contour.edges, tangents, contour.faces.flatten()
    surface.twins, surface.banned = twin_edges(surface.corners), zeros(count, wp.uint8, device)
    surface.origin, surface.size, surface.in_float32 = wp.vec3d(*origin), wp.vec3d(*voxel_size), dtype == wp.float32
    surface.guide = 0 if guide is None else guide.id
    splits, tallies = empty(3 * count, wp.uint8, device), empty(count + 1, wp.int64, device)
    while True:  # each round bans a face, and with all banned the surface is the sound one that came in
        launch(_plan_splits, 3 * count, device, surface, splits)
        launch(_tally, count, device, surface, splits, tallies)
        face_count, added = divmod(to_offsets(tallies), 2**32)
        vertices, faces = empty((tangents.size + added, 3), dtype, device), empty((face_count, 3), wp.int32, device)
        surface.vertices = reals(vertices)
        launch(_move_vertices, tangents.size, device, surface)
        launch(_split_faces, count, device, surface, splits, tallies, faces, grain=2048)
        bits = reinterpreted(vertices, wp.int32).reshape((len(vertices), -1))
        faults = zeros(1, wp.int32, device)
        launch(_ban_faults, count, device, surface, tallies, faces, first_equal_row(bits), faults)
        if not read(faults)[0]:
            return vertices, faces
