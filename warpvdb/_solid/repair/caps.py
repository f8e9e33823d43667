"""Caps: triangles that close the walls' slits and holes. Each lies in the convex hull of the edges that it joins.

A nearly closed patch is closed exactly by its own caps, so lattice lines can *count* their crossings with it. The
other walls and their caps only stop a flood. There a cap is kept only if rays show that it has a room behind it.
"""

from dataclasses import dataclass, replace

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int32, exchange_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, extended, read, read_array, upload_int32, zeros
from warpvdb._runtime.ordering import prefix_sums
from warpvdb._runtime.structs import make
from warpvdb._solid.repair.cap_votes import vote_on_spans
from warpvdb._solid.repair.least_area import Spans, span_loops, span_of
from warpvdb._solid.repair.stitching import stitch_slits
from warpvdb._solid.sign.walls import Walls
from warpvdb._solid.topology.boundary import Loops, mesh_of_edge, patch_of_edge
from warpvdb._solid.topology.mending import Topology
from warpvdb._solid.topology.patches import PatchView
from warpvdb._solid.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)

_HAIRLINE = wp.constant(1.0e-3)  # voxels; a narrower slit is left to the flood, which seals it


@dataclass(frozen=True, eq=False)
class Capped:
    """The input's faces, and after them the caps. A cap belongs to the patch of its edge."""

    triangles: Triangles
    view: PatchView
    counted: np.ndarray  # for each patch: it is a wall that its own caps close
    holes: list[int]  # for each mesh, how many were capped


@wp.struct
class _Plan:
    """Each edge has up to two caps: its half of a stitch, and its triangle of the span over what is left open."""

    loops: Loops
    partners: wp.array[int]
    spans: Spans
    votes: wp.array[int]  # at a loop's root; its span goes if this is negative
    weights: wp.array[int]  # these two are for each patch
    counted: wp.array[int]


@wp.func
def _proposed(plan: _Plan, edge: int, of_span: bool) -> wp.vec3i:
    loops, partner = plan.loops, plan.partners[edge]
    if of_span:
        return wp.where(plan.votes[loops.roots[edge]] < 0, wp.vec3i(-1), span_of(loops, plan.spans, edge))
    if partner < 0:
        return wp.vec3i(-1)
    return wp.vec3i(loops.tails[loops.following[partner]], loops.tails[edge], loops.tails[partner])


@wp.func
def _has_width(plan: _Plan, face: wp.vec3i) -> bool:
    points = plan.loops.patches.points
    ab, ac = points[face[1]] - points[face[0]], points[face[2]] - points[face[0]]
    return wp.length(wp.cross(ab, ac)) > _HAIRLINE * wp.max(wp.length(ab), wp.length(ac))


@wp.func
def _cap(plan: _Plan, edge: int, of_span: bool) -> wp.vec3i:
    """Its vertices, or -1 if there is none."""
    face = _proposed(plan, edge, of_span)
    if face[0] == face[1] or face[1] == face[2] or face[2] == face[0]:
        return wp.vec3i(-1)
    return wp.where(plan.counted[patch_of_edge(plan.loops, edge)] != 0 or _has_width(plan, face), face, wp.vec3i(-1))


@wp.kernel
def _count_caps(
    first: int, plan: _Plan, own_roots: wp.array[int], starts: wp.array[int], seen: wp.array[int], holes: wp.array[int]
) -> None:
    """A hole is one of the input's own loops, however many stitches cut it up."""
    edge = first + wp.tid()
    span = _cap(plan, edge, True)
    starts[edge] = int(span[0] >= 0) + int(_cap(plan, edge, False)[0] >= 0)
    if span[0] >= 0:
        if _has_width(plan, span) and exchange_int32(seen, own_roots[plan.loops.roots[edge]], 1) == 0:
            add_int32(holes, mesh_of_edge(plan.loops, edge), 1)


@wp.kernel
def _write_caps(
    first: int,
    plan: _Plan,
    starts: wp.array[int],
    capped: PatchView,
    faces: wp.array[wp.vec3i],
    has_area: wp.array[wp.bool],
    cap_meshes: wp.array[int],
) -> None:
    edge = first + wp.tid()
    patch, stitch = patch_of_edge(plan.loops, edge), _cap(plan, edge, False)
    for cap in range(starts[edge], starts[edge + 1]):
        f = plan.loops.patches.sides.shape[0] + cap
        face = wp.where(cap == starts[edge] and stitch[0] >= 0, stitch, _proposed(plan, edge, True))
        faces[f] = face
        for k in range(3):
            capped.corners[3 * f + k] = face[k]
        capped.sides[f] = 2 * patch + int(plan.weights[patch] < 0)  # caps face the air, whichever way the patch runs
        has_area[f] = True
        cap_meshes[cap] = mesh_of_edge(plan.loops, edge)


def cap_holes(topology: Topology, walls: Walls) -> Capped:
    triangles, patches, device = topology.triangles, topology.patches, topology.triangles.device
    counted, open_walls = (walls.weights != 0) & topology.closed, (walls.weights != 0) & (patches.boundary_edges > 0)
    if topology.boundary is None or not open_walls.any():
        return Capped(triangles, patches.view, counted, [0] * triangles.meshes)

    stitches = stitch_slits(topology, topology.boundary.loops, walls)
    loops, edges, spans = stitches.loops, stitches.partners.shape[0], span_loops(stitches.loops, stitches.weights)
    if patches.share_a_mesh:
        counted &= read_array(stitches.joined) == 0
    tables = {"partners": stitches.partners, "weights": stitches.weights, "counted": upload_int32(counted, device)}
    plan = make(_Plan, loops=loops, spans=spans, votes=zeros(edges, wp.int32, device), **tables)
    if (open_walls & ~counted).any():
        vote_on_spans(loops, spans, walls.tracer, plan.weights, plan.counted, topology.sizes, plan.votes)

    starts, holes = empty(edges + 1, wp.int32, device), zeros(triangles.meshes, wp.int32, device)
    own_roots, seen = topology.boundary.loops.roots, zeros(edges, wp.int32, device)
    launch(_count_caps, edges, device, plan, own_roots, starts, seen, holes, grain=2048)
    prefix_sums(starts, edges + 1)
    if not (count := read(starts, edges)[0]):
        return Capped(triangles, patches.view, counted, [0] * triangles.meshes)
    corners, sides = extended(patches.view.corners, 3 * count), extended(patches.view.sides, count)
    view = make(PatchView, members=triangles.members, points=triangles.points, corners=corners, sides=sides)
    faces, has_area = extended(triangles.faces, count), extended(triangles.has_area, count)
    cap_meshes = empty(count, wp.int32, device)
    launch(_write_caps, edges, device, plan, starts, view, faces, has_area, cap_meshes, grain=2048)
    return Capped(replace(triangles, faces=faces, has_area=has_area, cap_meshes=cap_meshes), view, counted, read(holes))
