"""Sharp edges and corners, put back into a marching cubes surface, after Kobbelt et al. (2001).

A mesh edge whose ends lie on different planes gets a vertex where those planes meet, and a face with three such
edges gets one at the corner. Splitting cannot open or pinch a surface, but it can fold one. Vertices at a fold slide
along their planes and creases until it is gone. Where that fails, they go back toward the marching cubes surface.
"""

import warp as wp

from warpvdb._mesh.adjacency import next_edge, twin_edges
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, zeros
from warpvdb._runtime.ordering import to_offsets
from warpvdb._surface.draft import LEAST_HEIGHT, Draft, Fans, Frame, is_sliver, spokes, to_ring_center
from warpvdb._surface.marching import LOW_HALF, Contour, edge_margin, edge_start, edge_step
from warpvdb._surface.tangents import Tangent

wp.set_module_options(FORWARD_ONLY)

_CREASE = wp.constant(0.94)  # the cosine of 20 degrees: flatter bends are left smooth
_FARTHEST = wp.constant(3.0)  # voxels from the cut-off surface to a feature
# From a lattice edge's ends. With the first no face is a sliver, and with the second none of its parts is either.
_MARGIN, _SAFE_MARGIN = wp.constant(0.004), wp.constant(0.1)
_SLIDES, _FREE_SLIDES, _STEPS_BACK = 6, 4, 2

# Where a vertex may slide. Its `way` is the plane's normal or the crease's direction.
_NOWHERE, _IN_PLANE, _ON_CREASE = wp.constant(0), wp.constant(1), wp.constant(2)


@wp.struct
class _Surface:
    edges: wp.array[wp.vec4i]
    tangents: wp.array[Tangent]
    corners: wp.array[int]
    twins: wp.array[int]
    guide: wp.uint64  # or zero
    origin: wp.vec3  # in voxels
    in_float32: bool
    points: wp.array[wp.vec3d]  # this and the rest are for the vertices of the result
    safe: wp.array[wp.vec3d]
    ways: wp.array[wp.vec3]
    freedom: wp.array[int]
    moved: wp.array[int]  # off the lattice's edges


@wp.func
def _point(surface: _Surface, v: int, base: wp.vec3i) -> wp.vec3:
    """A vertex, in voxels from `base`."""
    edge = surface.edges[v]
    reach = wp.max(wp.abs(surface.origin + wp.vec3(edge_start(edge)))) + 1.0
    margin = wp.max(edge_margin(reach, surface.in_float32), _MARGIN)
    return wp.vec3(edge_start(edge) - base) + wp.vec3(edge_step(edge)) * wp.clamp(
        surface.tangents[v].share, margin, 1.0 - margin
    )


@wp.func
def _safe_point(surface: _Surface, v: int) -> wp.vec3d:
    share = wp.clamp(surface.tangents[v].share, _SAFE_MARGIN, 1.0 - _SAFE_MARGIN)
    return wp.vec3d(edge_start(surface.edges[v])) + wp.vec3d(wp.vec3(edge_step(surface.edges[v])) * share)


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
def _settle(surface: _Surface, point: wp.vec3d) -> wp.vec3d:
    """Planes overshoot where the surface curves or a third one cuts in, so the guide has the last word."""
    if surface.guide != wp.uint64(0):
        found = wp.mesh_query_point_no_sign(surface.guide, wp.vec3(point), _FARTHEST)
        if found.result:
            return wp.vec3d(wp.mesh_eval_position(surface.guide, found.face, found.u, found.v))
    return point


@wp.func
def _add_on_crease(surface: _Surface, v: int, a: int, b: int) -> None:
    base, step = edge_start(surface.edges[a]), _to_crease(surface, a, b)
    point = (_point(surface, a, base) + _point(surface, b, base)) * 0.5 + wp.vec3(step[0], step[1], step[2])
    surface.points[v] = _settle(surface, wp.vec3d(base) + wp.vec3d(point))
    surface.safe[v] = (_safe_point(surface, a) + _safe_point(surface, b)) * wp.float64(0.5)
    surface.ways[v] = wp.normalize(wp.cross(surface.tangents[a].normal, surface.tangents[b].normal))
    surface.freedom[v] = _ON_CREASE
    surface.moved[v] = 1


@wp.func
def _add_at_corner(surface: _Surface, v: int, a: int, b: int, c: int) -> None:
    base = edge_start(surface.edges[a])
    pa, pb, pc = _point(surface, a, base), _point(surface, b, base), _point(surface, c, base)
    na, nb, nc = surface.tangents[a].normal, surface.tangents[b].normal, surface.tangents[c].normal
    middle = (pa + pb + pc) / 3.0
    step = wp.cross(nb, nc) * wp.dot(na, pa - middle) + wp.cross(nc, na) * wp.dot(nb, pb - middle)
    step = (step + wp.cross(na, nb) * wp.dot(nc, pc - middle)) / wp.dot(na, wp.cross(nb, nc))
    if not wp.length(step) < _FARTHEST:
        mean = (_to_crease(surface, a, b) + _to_crease(surface, b, c) + _to_crease(surface, c, a)) / 3.0
        step = wp.vec3(mean[0], mean[1], mean[2])
    surface.points[v] = _settle(surface, wp.vec3d(base) + wp.vec3d(middle + step))
    surface.safe[v] = (_safe_point(surface, a) + _safe_point(surface, b) + _safe_point(surface, c)) / wp.float64(3.0)
    surface.moved[v] = 1


@wp.kernel
def _keep_vertices(first: int, surface: _Surface) -> None:
    v = first + wp.tid()
    base, normal = edge_start(surface.edges[v]), surface.tangents[v].normal
    surface.points[v] = wp.vec3d(base) + wp.vec3d(_point(surface, v, base))
    surface.safe[v] = _safe_point(surface, v)
    surface.ways[v] = normal
    surface.freedom[v] = wp.where(wp.length_sq(normal) > 0.0, _IN_PLANE, _NOWHERE)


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
                _add_on_crease(surface, v, wp.min(a, b), wp.max(a, b))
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
        _add_at_corner(surface, hub, old[0], old[1], old[2])
        for k in range(3):
            _put(faces, at + 2 * k, old[k], new[k], hub)
            _put(faces, at + 2 * k + 1, new[k], old[(k + 1) % 3], hub)


@wp.kernel
def _find_folds(first: int, surface: _Surface, fans: Fans, blamed: wp.array[int]) -> None:
    """Faces that have no area or have turned from their corners' planes. It finds most faults, and needs no tree."""
    f = first + wp.tid()
    a, b, c = fans.corners[3 * f], fans.corners[3 * f + 1], fans.corners[3 * f + 2]
    if (surface.moved[a] | surface.moved[b] | surface.moved[c]) == 0:
        return
    normal = wp.vec3()
    for k in range(3):
        if surface.freedom[fans.corners[3 * f + k]] == _IN_PLANE:
            normal += surface.ways[fans.corners[3 * f + k]]
    one, other = spokes(fans, 3 * f)
    if is_sliver(one, other, 4.0 * LEAST_HEIGHT) or wp.dot(wp.cross(one, other), normal) < 0.0:
        blamed[a] = 1
        blamed[b] = 1
        blamed[c] = 1


@wp.kernel
def _plan_slides(
    first: int, surface: _Surface, fans: Fans, blamed: wp.array[int], free: bool, goals: wp.array[wp.vec3d]
) -> None:
    """A `free` vertex may leave its crease or corner. Narrow facets give more of those than the faces can follow."""
    v = first + wp.tid()
    if blamed[v] == 0:
        return
    step, way = to_ring_center(fans, v) * 0.6, surface.ways[v]
    if surface.freedom[v] == _IN_PLANE:
        step -= way * wp.dot(way, step)
    elif free and v >= surface.edges.shape[0]:
        step *= 0.5
    elif surface.freedom[v] == _ON_CREASE:
        step = way * wp.dot(way, step)
    else:
        goals[v] = fans.points[v]
        return
    goals[v] = _settle(surface, fans.points[v] + wp.vec3d(step))


@wp.kernel
def _slide(first: int, surface: _Surface, blamed: wp.array[int], goals: wp.array[wp.vec3d]) -> None:
    v = first + wp.tid()
    if blamed[v] != 0:
        surface.points[v] = goals[v]
        surface.moved[v] = 1


def _untangle(surface: _Surface, draft: Draft) -> None:
    count, device = draft.points.size, draft.device
    goals = empty(count, wp.vec3d, device)

    for number in range(_SLIDES + _FREE_SLIDES):
        blamed = zeros(count, wp.int32, device)
        launch(_find_folds, draft.faces.shape[0], device, surface, draft.fans, blamed)
        launch(_plan_slides, count, device, surface, draft.fans, blamed, number >= _SLIDES, goals, grain=2048)
        launch(_slide, count, device, surface, blamed, goals, grain=1 << 15)
    draft.retreat(surface.safe, surface.moved, _STEPS_BACK)


def sharpen(contour: Contour, tangents: wp.array, frame: Frame, guide: wp.Mesh | None) -> Draft:
    """For the contour of one grid. `guide` holds the true triangles, in its voxel units."""
    device, count = tangents.device, contour.faces.shape[0]
    surface = _Surface()
    surface.edges, surface.tangents, surface.corners = contour.edges, tangents, contour.faces.flatten()
    surface.twins, surface.guide = twin_edges(surface.corners), 0 if guide is None else guide.id
    surface.origin, surface.in_float32 = wp.vec3(*frame.origin / frame.voxel_size), frame.dtype == wp.float32
    splits, tallies = empty(3 * count, wp.uint8, device), empty(count + 1, wp.int64, device)
    launch(_plan_splits, 3 * count, device, surface, splits)
    launch(_tally, count, device, surface, splits, tallies)
    face_count, added = divmod(to_offsets(tallies), 2**32)

    total, faces = tangents.size + added, empty((face_count, 3), wp.int32, device)
    surface.points, surface.safe = empty(total, wp.vec3d, device), empty(total, wp.vec3d, device)
    surface.ways = empty(total, wp.vec3, device)
    surface.freedom, surface.moved = zeros(total, wp.int32, device), zeros(total, wp.int32, device)
    launch(_keep_vertices, tangents.size, device, surface)
    launch(_split_faces, count, device, surface, splits, tallies, faces, grain=2048)
    draft = Draft(surface.points, faces, frame)
    if added:
        _untangle(surface, draft)
    return draft
