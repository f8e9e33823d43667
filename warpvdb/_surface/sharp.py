"""Sharp edges and corners, put back into a marching cubes surface, after Kobbelt et al. (2001).

A mesh edge whose ends lie on different planes gets a vertex where those planes meet, and a face with three such
edges gets one at the corner. Splitting cannot open or pinch a surface, but it can fold one. Vertices at a fold slide
along their planes and creases until it is gone. Where that fails, `Draft.retreat` takes them back.
"""

from dataclasses import replace

import numpy as np
import warp as wp

from warpvdb._bvh.joining import Joined, JoinedView, mesh_of_face, mesh_of_vertex, point_at
from warpvdb._mesh.adjacency import next_edge
from warpvdb._runtime.indexing import at
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read_array, zeros
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.ordering import prefix_sums
from warpvdb._runtime.structs import make
from warpvdb._surface.draft import LEAST_HEIGHT, Draft
from warpvdb._surface.fans import Fans, end_of, is_sliver, previous_edge, spokes, to_ring_center, turn
from warpvdb._surface.guide import Guide, nearest, rounding_at, step_to
from warpvdb._surface.marching import LOW_HALF
from warpvdb._surface.tangents import Tangent

wp.set_module_options(FORWARD_ONLY)

_CREASE = wp.constant(0.94)  # the cosine of 20 degrees: flatter bends are left smooth
_FARTHEST = wp.constant(3.0)  # voxels from the cut-off surface to a feature
_SLIDES = 4
_FREE_SLIDES = 3

# Where a vertex may slide. Its `way` is the plane's normal or the crease's direction.
_NOWHERE = wp.constant(0)
_IN_PLANE = wp.constant(1)
_ON_CREASE = wp.constant(2)
_AT_CORNER = wp.constant(3)


@wp.struct
class _Splits:
    """The surface before, and how it is split."""

    joined: JoinedView
    fans: Fans
    tangents: wp.array[Tangent]
    zone: wp.array[int]  # 0 where a vertex is not to be fitted; empty if all are
    edges: wp.array[wp.uint8]  # whether each half-edge is split
    tallies: wp.array[wp.int64]  # before each face: faces in the high half, added vertices in the low half


@wp.struct
class Vertices:
    """What the later steps know of each vertex of the sharp surface."""

    safe: wp.array[wp.vec3d]
    triangles: wp.array[int]  # one of the guide's that it is on or near, or -1
    moved: wp.array[int]  # off the lattice's edges
    fixed: wp.array[int]  # fitting leaves it alone
    ways: wp.array[wp.vec3]
    freedom: wp.array[int]
    due: wp.array[int]  # the slide in which to look for a fold at it


@wp.func
def _to_crease(splits: _Splits, a: int, b: int) -> wp.vec4:
    """From the middle of a mesh edge to where its ends' planes meet, and 1 if that is a crease."""
    one = splits.tangents[a].normal
    other = splits.tangents[b].normal
    cosine = wp.dot(one, other)
    if wp.abs(cosine) > _CREASE or wp.length_sq(one) * wp.length_sq(other) == 0.0:
        return wp.vec4()
    half = wp.vec3(point_at(splits.fans.points, b) - point_at(splits.fans.points, a)) * 0.5
    to_one = -wp.dot(one, half)
    to_other = wp.dot(other, half)
    step = (one * (to_one - cosine * to_other) + other * (to_other - cosine * to_one)) / (1.0 - cosine * cosine)
    is_crease = to_one * to_other >= 0.0 and wp.length(step) < _FARTHEST
    return wp.vec4(step[0], step[1], step[2], wp.where(is_crease, 1.0, 0.0))


@wp.func
def _owns(splits: _Splits, edge: int) -> bool:
    return at(splits.fans.twins, edge) < 0 or at(splits.fans.twins, edge) > edge


@wp.kernel
def _plan_splits(first: int, splits: _Splits) -> None:
    """A thread decides for one half-edge and its twin."""
    edge = first + wp.tid()
    if _owns(splits, edge):
        a = at(splits.fans.corners, edge)
        b = end_of(splits.fans, edge)
        is_split = wp.uint8(_to_crease(splits, wp.min(a, b), wp.max(a, b))[3] > 0.0)
        splits.edges[edge] = is_split
        splits.edges[wp.max(edge, at(splits.fans.twins, edge))] = is_split


@wp.func
def _split_count(splits: _Splits, face: int) -> int:
    return int(splits.edges[3 * face]) + int(splits.edges[3 * face + 1]) + int(splits.edges[3 * face + 2])


@wp.func
def _owned_before(splits: _Splits, face: int, end: int) -> int:
    count = int(0)
    for edge in range(3 * face, end):
        count += int(splits.edges[edge]) * int(_owns(splits, edge))
    return count


@wp.kernel
def _tally(first: int, splits: _Splits) -> None:
    """A thread counts what one face becomes."""
    face = first + wp.tid()
    count = _split_count(splits, face)
    vertices = _owned_before(splits, face, 3 * face + 3) + int(count == 3)
    splits.tallies[face] = (wp.int64(wp.where(count == 3, 6, count + 1)) << wp.int64(32)) | wp.int64(vertices)


@wp.kernel
def _tally_meshes(first: int, splits: _Splits, at_starts: wp.array[wp.int64]) -> None:
    """A thread fetches one mesh's first tally."""
    mesh = first + wp.tid()
    at_starts[mesh] = splits.tallies[splits.joined.face_starts[mesh]]


@wp.func
def _settle(vertices: Vertices, guide: Guide, mesh: int, vertex: int, point: wp.vec3d) -> wp.vec3d:
    """Planes overshoot where the surface curves or a third one cuts in, so the guide has the last word."""
    if is_given(guide.frames):
        near = wp.vec3(point)
        found = nearest(guide, mesh, near, _FARTHEST, rounding_at(near), vertices.triangles[vertex])
        if found.triangle >= 0:
            vertices.triangles[vertex] = found.triangle
            return point + wp.vec3d(step_to(guide, found.triangle, near))
    return point


@wp.func
def _to_corner(splits: _Splits, face: wp.vec3i, middle: wp.vec3d) -> wp.vec3:
    """From the middle of a face to where the planes of its corners meet."""
    normals = wp.mat33()
    heights = wp.vec3()
    mean = wp.vec4()
    for k in range(3):
        normals[k] = splits.tangents[face[k]].normal
        heights[k] = wp.dot(normals[k], wp.vec3(splits.fans.points[face[k]] - middle))
        mean += _to_crease(splits, face[k], face[(k + 1) % 3]) / 3.0
    step = wp.vec3()
    for k in range(3):
        step += wp.cross(normals[(k + 1) % 3], normals[(k + 2) % 3]) * heights[k]
    step /= wp.determinant(normals)
    return wp.where(wp.length(step) < _FARTHEST, step, wp.vec3(mean[0], mean[1], mean[2]))


@wp.func
def _add(
    splits: _Splits, joined: JoinedView, vertices: Vertices, guide: Guide, mesh: int, vertex: int, parents: wp.vec3i
) -> None:
    """A vertex on a crease between two others, or at a corner between three. The third of two is -1."""
    count = wp.where(parents[2] < 0, 2, 3)
    middle = wp.vec3d()
    safe = wp.vec3d()
    is_fixed = int(is_given(splits.zone))
    for k in range(count):
        middle += splits.fans.points[parents[k]] / wp.float64(count)
        safe += splits.tangents[parents[k]].safe / wp.float64(count)
        if is_given(splits.zone):
            is_fixed &= int(splits.zone[parents[k]] == 0)
    one = splits.tangents[parents[0]]
    crease = _to_crease(splits, parents[0], parents[1])
    step = wp.vec3(crease[0], crease[1], crease[2])
    if count == 3:
        step = _to_corner(splits, parents, middle)
    vertices.safe[vertex] = safe
    vertices.triangles[vertex] = one.triangle
    vertices.moved[vertex] = 1
    vertices.fixed[vertex] = is_fixed
    vertices.ways[vertex] = wp.normalize(wp.cross(one.normal, splits.tangents[parents[1]].normal))
    vertices.freedom[vertex] = wp.where(count == 3, _AT_CORNER, _ON_CREASE)
    vertices.due[vertex] = 1
    joined.points[vertex] = _settle(vertices, guide, mesh, vertex, middle + wp.vec3d(step))


@wp.kernel
def _keep_vertices(first: int, splits: _Splits, joined: JoinedView, vertices: Vertices) -> None:
    """A thread copies one vertex. A mesh's added vertices come after its own."""
    old = first + wp.tid()
    mesh = mesh_of_vertex(splits.joined, old)
    vertex = old + joined.vertex_starts[mesh] - splits.joined.vertex_starts[mesh]
    tangent = splits.tangents[old]
    joined.points[vertex] = splits.fans.points[old]
    vertices.safe[vertex] = tangent.safe
    vertices.triangles[vertex] = tangent.triangle
    vertices.ways[vertex] = tangent.normal
    vertices.freedom[vertex] = wp.where(wp.length_sq(tangent.normal) > 0.0, _IN_PLANE, _NOWHERE)
    if is_given(splits.zone):
        vertices.fixed[vertex] = int(splits.zone[old] == 0)


@wp.kernel
def _split_faces(first: int, splits: _Splits, joined: JoinedView, vertices: Vertices, guide: Guide) -> None:
    """A thread writes the parts of one face, and the vertices that it owns."""
    face = first + wp.tid()
    mesh = mesh_of_face(splits.joined, face)
    shift = joined.vertex_starts[mesh] - splits.joined.vertex_starts[mesh]
    row = int(splits.tallies[face] >> wp.int64(32))
    count = _split_count(splits, face)
    if count == 0:
        joined.faces[row] = splits.joined.faces[face] + wp.vec3i(shift)
        return

    # Turn the face so that its first edge is split and, of two, its second.
    start = int(0)
    for k in range(3):
        if splits.edges[3 * face + k] != wp.uint8(0) and splits.edges[3 * face + (k + 2) % 3] == wp.uint8(0):
            start = k
    first_added = splits.joined.vertex_starts[mesh + 1]
    old = wp.vec3i()
    new = wp.vec4i()  # on each side, and then in the middle
    side = int(0)
    while side < 3 + int(count == 3):
        parents = old - wp.vec3i(shift)
        is_own = side == 3
        if side == 3:
            new[3] = first_added + int(splits.tallies[face + 1] & LOW_HALF) - 1
        else:
            edge = 3 * face + (start + side) % 3
            a = splits.fans.corners[edge]
            b = splits.fans.corners[next_edge(edge)]
            owner = wp.where(_owns(splits, edge), edge, splits.fans.twins[edge])
            added = int(splits.tallies[owner // 3] & LOW_HALF) + _owned_before(splits, owner // 3, owner)
            old[side] = a + shift
            new[side] = first_added + added
            parents = wp.vec3i(wp.min(a, b), wp.max(a, b), -1)
            is_own = owner == edge and splits.edges[edge] != wp.uint8(0)
            vertices.due[a + shift] = 1
        if is_own:
            _add(splits, joined, vertices, guide, mesh, new[side], parents)
        side += 1

    if count == 1:
        joined.faces[row] = wp.vec3i(old[0], new[0], old[2])
        joined.faces[row + 1] = wp.vec3i(new[0], old[1], old[2])
    elif count == 2:
        joined.faces[row] = wp.vec3i(new[0], old[1], new[1])
        joined.faces[row + 1] = wp.vec3i(old[0], new[0], new[1])
        joined.faces[row + 2] = wp.vec3i(old[0], new[1], old[2])
    else:
        for k in range(3):
            joined.faces[row + 2 * k] = wp.vec3i(old[k], new[k], new[3])
            joined.faces[row + 2 * k + 1] = wp.vec3i(new[k], old[(k + 1) % 3], new[3])


@wp.func
def _is_at_fold(fans: Fans, vertices: Vertices, vertex: int) -> bool:
    """Whether a face here has no area or has turned from its corners' planes. Most faults show so, with no tree."""
    edge = int(fans.firsts[vertex])
    while edge >= 0:
        face = wp.vec3i(vertex, end_of(fans, edge), at(fans.corners, previous_edge(edge)))
        has_moved = int(0)
        normal = wp.vec3()
        for k in range(3):
            has_moved |= at(vertices.moved, face[k])
            if at(vertices.freedom, face[k]) == _IN_PLANE:
                normal += vertices.ways[face[k]]
        if has_moved != 0:
            one, other = spokes(fans, edge)
            if is_sliver(one, other, 4.0 * LEAST_HEIGHT) or wp.dot(wp.cross(one, other), normal) < 0.0:
                return True
        edge = turn(fans, edge)
    return False


@wp.kernel
def _plan_slides(
    first: int,
    joined: JoinedView,
    fans: Fans,
    vertices: Vertices,
    guide: Guide,
    slide: int,
    goals: wp.array[wp.vec3d],
    planned: wp.array[int],
) -> None:
    """A thread finds where one vertex at a fold goes.

    In the last slides it may leave its crease or corner: narrow facets give more of those than the faces can follow.
    """
    vertex = first + wp.tid()
    if at(vertices.due, vertex) != slide:
        return
    freedom = vertices.freedom[vertex]
    if freedom == _NOWHERE or not _is_at_fold(fans, vertices, vertex):
        return
    step = to_ring_center(fans, vertex) * 0.6
    way = vertices.ways[vertex]
    if freedom == _IN_PLANE:
        step -= way * wp.dot(way, step)
    elif slide > _SLIDES:
        step *= 0.5
    else:
        step = way * wp.where(freedom == _ON_CREASE, wp.dot(way, step), 0.0)
    mesh = mesh_of_vertex(joined, vertex)
    goals[vertex] = _settle(vertices, guide, mesh, vertex, fans.points[vertex] + wp.vec3d(step))
    planned[vertex] = slide


@wp.kernel
def _slide(
    first: int, fans: Fans, vertices: Vertices, slide: int, goals: wp.array[wp.vec3d], planned: wp.array[int]
) -> None:
    """A thread moves one vertex."""
    vertex = first + wp.tid()
    if at(planned, vertex) != slide:
        return
    fans.points[vertex] = goals[vertex]
    vertices.moved[vertex] = 1
    vertices.due[vertex] = slide + 1
    edge = int(fans.firsts[vertex])
    while edge >= 0:
        vertices.due[end_of(fans, edge)] = slide + 1
        edge = turn(fans, edge)


def _untangle(draft: Draft, vertices: Vertices, guide: Guide) -> None:
    goals = empty(draft.size, wp.vec3d, draft.device)
    planned = draft.flags()
    view = draft.joined.view
    for slide in range(1, _SLIDES + _FREE_SLIDES + 1):
        launch(
            _plan_slides, draft.size, draft.device, view, draft.fans, vertices, guide, slide, goals, planned, grain=2048
        )
        launch(_slide, draft.size, draft.device, draft.fans, vertices, slide, goals, planned, grain=1 << 15)


def sharpen(
    joined: Joined, fans: Fans, tangents: wp.array, guide: Guide, zone: wp.array | None
) -> tuple[Draft, Vertices]:
    """The draft may have faults until it has retreated. Given a `zone`, vertices that are 0 there are marked fixed."""
    device = joined.device
    count = joined.faces.size
    splits = make(
        _Splits,
        joined=joined.view,
        fans=fans,
        tangents=tangents,
        zone=zone,
        edges=empty(3 * count, wp.uint8, device),
        tallies=empty(count + 1, wp.int64, device),
    )
    at_starts = empty(len(joined.face_starts), wp.int64, device)
    launch(_plan_splits, 3 * count, device, splits)
    launch(_tally, count, device, splits)
    prefix_sums(splits.tallies, count + 1)
    launch(_tally_meshes, at_starts.size, device, splits, at_starts)
    face_starts, added = np.divmod(read_array(at_starts), 2**32)

    vertex_starts = (added + joined.vertex_starts).tolist()
    total = vertex_starts[-1]
    sharp = replace(
        joined,
        points=empty(total, wp.vec3d, device),
        faces=empty(int(face_starts[-1]), wp.vec3i, device),
        vertex_starts=vertex_starts,
        face_starts=face_starts.tolist(),
    )
    vertices = make(
        Vertices,
        safe=empty(total, wp.vec3d, device),
        triangles=empty(total, wp.int32, device),
        moved=zeros(total, wp.int32, device),
        fixed=zeros(total, wp.int32, device),
        ways=empty(total, wp.vec3, device),
        freedom=empty(total, wp.int32, device),
        due=zeros(total, wp.int32, device),
    )
    launch(_keep_vertices, tangents.size, device, splits, sharp.view, vertices)
    launch(_split_faces, count, device, splits, sharp.view, vertices, guide, grain=2048)
    draft = Draft(sharp)
    if added[-1]:
        _untangle(draft, vertices, guide)
    return draft, vertices
