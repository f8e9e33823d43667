"""Caps: triangles that close the walls' slits and holes. Each lies in the convex hull of the edges that it joins.

A nearly closed patch is closed exactly by its own caps, so lattice lines can *count* their crossings with it. The
other walls and their caps only stop a flood. There a cap is kept only if rays show that it has a room behind it.
"""

from dataclasses import dataclass, replace

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int32, exchange_int32
from warpvdb._runtime.crews import hands, hands_on
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, extended, read, read_array, upload, upload_int32, zeros
from warpvdb._runtime.ordering import prefix_sums
from warpvdb._runtime.structs import make
from warpvdb._solid.repair.stitching import NO_WALL, stitch_slits
from warpvdb._solid.sign.probes import direction_of, origin_of, probe_on
from warpvdb._solid.sign.rays import RayTarget, cast, outerness
from warpvdb._solid.sign.walls import Walls
from warpvdb._solid.topology.boundary import (
    Loops,
    edges_in_loop,
    fan_area,
    flatness_of,
    head_of,
    hub_of,
    mesh_of_edge,
    patch_of_edge,
    perimeter_of,
    tail_of,
)
from warpvdb._solid.topology.mending import Topology
from warpvdb._solid.topology.patches import PatchView
from warpvdb._solid.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)

# Areas, in squares of the model's size. A small fan can enclose little, and is taken on trust.
_SMALL_FAN, _LARGE_FAN = wp.constant(1 / 4096), wp.constant(1 / 16)
_PROBES_ON_A_FAN, _PROBES_ON_A_LARGE_FAN = wp.constant(12.0), wp.constant(128.0)
_LOOKS, _ENOUGH = wp.constant(8), wp.constant(2)  # from a point beside a room, so many rays meet its walls at least
# A fan goes if most of it lies in the open air. A large one over a tangled loop goes if a sixteenth of it does.
_TANGLED, _OBJECTION_TO_A_TANGLE = wp.constant(0.6), wp.constant(15)
_THREADS_FOR_AN_EDGE = wp.constant(32)
_MOST_SMOOTHING = wp.constant(16)
_RING_INSET = wp.constant(0.15)  # of the way to the hub
_HAIRLINE = wp.constant(1.0e-3)  # voxels; a narrower slit is left to the flood, which does not leak through it


@dataclass(frozen=True, eq=False)
class Capped:
    """The input's faces, and after them the caps. A cap belongs to the patch of its edge."""

    triangles: Triangles
    view: PatchView
    counted: np.ndarray  # for each patch: it is a wall that its own caps close
    holes: list[int]  # for each mesh, how many were capped


@wp.struct
class _Plan:
    loops: Loops
    partners: wp.array[int]
    weights: wp.array[int]  # these two are for each patch
    counted: wp.array[int]
    votes: wp.array[int]  # at a loop's root: probes that found a room beside its fan, less those that found none


@wp.func
def _has_fan(plan: _Plan, edge: int) -> bool:
    if plan.partners[edge] == NO_WALL or edges_in_loop(plan.loops, edge) <= 2:
        return False
    return plan.counted[patch_of_edge(plan.loops, edge)] != 0 or _is_hole(plan, edge)


@wp.func
def _is_hole(plan: _Plan, edge: int) -> bool:
    loops = plan.loops
    return fan_area(loops, edge) > _HAIRLINE * perimeter_of(loops, edge) and plan.votes[loops.roots[edge]] >= 0


@wp.func
def _smoothing(loops: Loops, edge: int) -> int:
    """A long loop's fan starts from an inner ring, so that it does not carry each kink of the outline to its hub.

    A point of the ring is a mean of so many corners to each side. This is 0 for a loop with no ring.
    """
    return wp.min(edges_in_loop(loops, edge) // 12, _MOST_SMOOTHING)


@wp.func
def _stitch_of(plan: _Plan, edge: int) -> wp.vec3i:
    """An edge's half of the quad between it and its partner, or -1 if it needs none."""
    loops, partner = plan.loops, plan.partners[edge]
    if partner < 0:
        return wp.vec3i(-1)
    face = wp.vec3i(loops.tails[loops.following[partner]], loops.tails[edge], loops.tails[partner])
    if face[0] == face[2] or face[1] == face[2]:
        return wp.vec3i(-1)
    a, b, c = loops.patches.points[face[0]], loops.patches.points[face[1]], loops.patches.points[face[2]]
    needed = plan.counted[patch_of_edge(loops, edge)] != 0
    return wp.where(needed or wp.length(wp.cross(b - a, c - a)) > _HAIRLINE * wp.length(b - a), face, wp.vec3i(-1))


@wp.kernel
def _look_behind_fans(first: int, plan: _Plan, target: RayTarget, sizes: wp.array[float]) -> None:
    """On a GPU several threads share an edge's probes."""
    i, threads, loops = first + wp.tid(), hands(_THREADS_FOR_AN_EDGE), plan.loops
    edge = i // threads
    mesh, patch, area = mesh_of_edge(loops, edge), patch_of_edge(loops, edge), fan_area(loops, edge)
    if plan.partners[edge] == NO_WALL or plan.counted[patch] != 0 or area <= _SMALL_FAN * sizes[mesh] * sizes[mesh]:
        return
    member, head, tail, hub = (
        loops.patches.members[mesh],
        head_of(loops, edge),
        tail_of(loops, edge),
        hub_of(loops, edge),
    )
    front = wp.cross(tail - head, hub - head)
    state = wp.rand_init(
        loops.tails[edge] - member.first_vertex, loops.tails[loops.following[edge]] - member.first_vertex
    )
    large = area > _LARGE_FAN * sizes[mesh] * sizes[mesh]
    objection = wp.where(large and flatness_of(loops, edge) < _TANGLED, _OBJECTION_TO_A_TANGLE, 1)
    wanted = wp.where(large, _PROBES_ON_A_LARGE_FAN, _PROBES_ON_A_FAN) * 0.5 * wp.length(front) / area
    count, seed = int(wanted + 0.999 * wp.randf(state)), wp.randi(state)
    for number in range(i % threads, count, threads):
        probe = probe_on(member, mesh, patch, head, tail, hub, front, wp.rand_init(seed, number))
        look, inner = int(0), int(0)
        while look < _LOOKS and inner < _ENOUGH:
            way = wp.where(2 * look < _LOOKS, -1, 1)  # where a fan folds over, its room is in front
            side = cast(target, mesh, origin_of(probe, way), direction_of(probe, way, look)).side
            inner += int(outerness(plan.weights, side) < 0)
            look += 1
        add_int32(plan.votes, loops.roots[edge], wp.where(inner < _ENOUGH, -objection, 1))


@wp.kernel
def _count_caps(
    first: int,
    plan: _Plan,
    own_roots: wp.array[int],
    starts: wp.array[int],
    capped: wp.array[int],
    holes: wp.array[int],
) -> None:
    """A hole is one of the input's own loops, however many stitches cut it up."""
    edge = first + wp.tid()
    fanned = _has_fan(plan, edge)
    starts[edge] = wp.where(fanned, 1 + 2 * int(_smoothing(plan.loops, edge) > 0), 0) + int(
        _stitch_of(plan, edge)[0] >= 0
    )
    if fanned and _is_hole(plan, edge) and plan.loops.roots[edge] == edge:
        if exchange_int32(capped, own_roots[edge], 1) == 0:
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
    """After the input's points each edge has two: one on its loop's ring, and the hub. A root's hub is used."""
    edge, loops = first + wp.tid(), plan.loops
    patch, hub, smoothing = patch_of_edge(loops, edge), hub_of(loops, edge), _smoothing(loops, edge)
    first_point, after = loops.patches.points.shape[0], loops.following[edge]
    middle, ahead, mean = int(edge), int(edge), wp.vec3()
    for step in range(2 * smoothing + 1):
        mean += (tail_of(loops, ahead) - hub) / float(2 * smoothing + 1)
        middle = wp.where(step == smoothing, ahead, middle)
        ahead = loops.following[ahead]
    capped.points[first_point + 2 * middle] = hub + mean * (1.0 - _RING_INSET)
    capped.points[first_point + 2 * edge + 1] = hub

    tail, head, apex = loops.tails[edge], loops.tails[after], first_point + 2 * loops.roots[edge] + 1
    inner_tail, inner_head = wp.where(smoothing > 0, first_point + 2 * edge, apex), first_point + 2 * after
    stitch = _stitch_of(plan, edge)
    for cap in range(starts[edge], starts[edge + 1]):
        number = cap - starts[edge] - int(stitch[0] >= 0)
        face = wp.where(number < 0, stitch, wp.vec3i(head, tail, inner_tail))
        if number > 0:
            face = wp.vec3i(
                inner_head, wp.where(number == 1, head, inner_tail), wp.where(number == 1, inner_tail, apex)
            )
        f = loops.patches.sides.shape[0] + cap
        faces[f] = face
        for k in range(3):
            capped.corners[3 * f + k] = face[k]
        capped.sides[f] = 2 * patch + int(plan.weights[patch] < 0)  # caps face the air, whichever way the patch runs
        has_area[f] = face[0] != face[1]
        cap_meshes[cap] = mesh_of_edge(loops, edge)


def cap_holes(topology: Topology, walls: Walls) -> Capped:
    triangles, patches, device = topology.triangles, topology.patches, topology.triangles.device
    is_wall = walls.weights != 0
    if topology.boundary is None or not (open_walls := is_wall & (patches.boundary_edges > 0)).any():
        return Capped(triangles, patches.view, is_wall & topology.closed, [0] * triangles.meshes)

    stitches = stitch_slits(topology, topology.boundary.loops, walls)
    counted, edges = is_wall & topology.closed, stitches.partners.shape[0]
    if patches.share_a_mesh:
        counted &= read_array(stitches.joined) == 0
    tables = {"weights": upload_int32(walls.weights, device), "counted": upload_int32(counted, device)}
    plan = make(_Plan, loops=stitches.loops, partners=stitches.partners, **tables, votes=zeros(edges, wp.int32, device))
    if (open_walls & ~counted).any():
        sizes = upload(topology.sizes.astype(np.float32), wp.float32, device)
        launch(
            _look_behind_fans,
            edges * hands_on(device, _THREADS_FOR_AN_EDGE),
            device,
            plan,
            walls.tracer.target,
            sizes,
            grain=256,
        )

    starts, holes = empty(edges + 1, wp.int32, device), zeros(triangles.meshes, wp.int32, device)
    launch(
        _count_caps,
        edges,
        device,
        plan,
        topology.boundary.loops.roots,
        starts,
        zeros(edges, wp.int32, device),
        holes,
        grain=2048,
    )
    prefix_sums(starts, edges + 1)
    if not (count := read(starts, edges)[0]):
        return Capped(triangles, patches.view, counted, [0] * triangles.meshes)
    view = make(
        PatchView,
        members=triangles.members,
        points=extended(triangles.points, 2 * edges),
        corners=extended(patches.view.corners, 3 * count),
        sides=extended(patches.view.sides, count),
    )
    faces, has_area = extended(triangles.faces, count), extended(triangles.has_area, count)
    cap_meshes = empty(count, wp.int32, device)
    launch(_write_caps, edges, device, plan, starts, view, faces, has_area, cap_meshes, grain=2048)
    capped = replace(triangles, points=view.points, faces=faces, has_area=has_area, cap_meshes=cap_meshes)
    return Capped(capped, view, counted, read(holes))
