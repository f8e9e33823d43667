"""A hole or an opening: whether the room behind some open walls is closed enough to be filled."""

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import read_array, upload_int32, zeros
from warpvdb._runtime.subgroups import least_in_subgroup, subgroup_size, subgroup_threads
from warpvdb._runtime.union_find import flatten, singletons, unite
from warpvdb._solid.thresholds import ENTERED_SHARE, SHALLOW_SHARE, WIDE_SHARE, WIDE_SLOPE
from warpvdb._solid.topology.patches import Patches
from warpvdb._solid.triangles import Triangles, distance_tree
from warpvdb._solid.walls.probes import Probe, Probes, direction_of, draw_probe, origin_of, scatter_probes, share_probes
from warpvdb._solid.walls.rays import ESCAPED, Hit, RayTarget, Tracer, cast, outerness

wp.set_module_options(FORWARD_ONLY)

_PROBES = 4096
_EQUAL_SHARE = 32
_SEED = 16
_SNUG = wp.constant(0.97)  # of its radius: a ball that is no nearer to any face is free
_LOOKS = wp.constant(32)
_LOOKS_FOR_SKY = wp.constant(8)
_WIDTH = wp.constant(8)  # GPU threads that share a probe
_MOST_MOVES = wp.constant(256)

# A patch's votes count its probes. The last two are for a ball that comes from outside.
_TRIED = wp.constant(0)
_STOPPED = wp.constant(1)  # their rays met a face
_DEPTH = wp.constant(2)  # the sum of those rays' lengths
_WIDE = wp.constant(3)  # they found a wide way out
_TOUCHED = wp.constant(4)
_ENTERED = wp.constant(5)  # the ball came in to touch them
_VOTES = wp.constant(6)
_DEPTH_STEPS = wp.constant(65536.0)  # in the mesh's longest side


@wp.func
def _ball_gets_out(tree: wp.uint64, probe: Probe, inward: int, direction: wp.vec3, radius: float, span: float) -> bool:
    """Whether a ball can touch the probe's point, and then leave along a direction, sliding past what it meets."""
    center = probe.point + probe.normal * (float(inward) * radius)
    travelled = float(0.0)
    pushes = int(0)
    for _move in range(_MOST_MOVES):
        nearest = wp.mesh_query_point_no_sign(tree, center, radius + span)
        if not nearest.result or travelled > 2.0 * span:
            return True
        away = center - wp.mesh_eval_position(tree, nearest.face, nearest.u, nearest.v)
        slack = wp.length(away) - radius
        if slack >= (_SNUG - 1.0) * radius:
            step = wp.max(slack, 0.25 * radius)
            center += direction * step
            travelled += step
            pushes = 0
        elif travelled == 0.0 or pushes == 8:
            return False
        else:
            center += wp.normalize(away - direction * wp.dot(away, direction)) * -slack
            pushes += 1
    return True


@wp.func
def _is_indoors(target: RayTarget, outward: wp.array[int], probe: Probe, point: wp.vec3) -> bool:
    """Whether inner sides take up about half of all directions, as they do from the plane of an opening."""
    look = int(0)
    inner = int(0)
    while look < _LOOKS:
        direction = direction_of(probe, 1 - 2 * (look & 1), look)
        inner += int(outerness(outward, cast(target, probe.mesh, point, direction).side) < 0)
        look += 1
    return 2 * inner >= _LOOKS


@wp.func
def _rim_of_cone(probe: Probe, direction: wp.vec3, ray: int) -> wp.vec3:
    """One of four rays around a direction."""
    right = wp.normalize(wp.cross(direction, probe.along)) * WIDE_SLOPE
    aside = wp.where(ray < 2, right, wp.cross(direction, right))
    return wp.normalize(direction + aside * float(1 - 2 * (ray & 1)))


@wp.func
def _in_any_lane(found: bool) -> bool:
    return least_in_subgroup(wp.int64(1 - int(found)), _WIDTH) == wp.int64(0)


@wp.func
def _is_wide(
    target: RayTarget, outward: wp.array[int], probe: Probe, origin: wp.vec3, direction: wp.vec3, lane: int
) -> bool:
    """Whether the cone around a ray meets only the sky and outer sides. A subgroup shares the rays."""
    blocked = bool(False)
    ray = int(lane)
    while ray < 4 and not blocked:
        blocked = outerness(outward, cast(target, probe.mesh, origin, _rim_of_cone(probe, direction, ray)).side) <= 0
        ray += subgroup_size(_WIDTH)
    return not _in_any_lane(blocked)


@wp.func
def _is_lit(target: RayTarget, probe: Probe, point: wp.vec3, hit: Hit, lane: int) -> bool:
    """Whether a wide piece of the sky can be seen from where a ray has hit. A subgroup shares the looks."""
    origin = point + hit.normal * probe.lift
    lit = bool(False)
    look = int(lane)
    while look < _LOOKS_FOR_SKY and not lit:
        state = probe.state + wp.uint32(_LOOKS + look)
        direction = wp.normalize(hit.normal + wp.sample_unit_sphere_surface(state) * 0.999)
        lit = bool(True)
        ray = int(-1)
        while ray < 4 and lit:
            aim = wp.where(ray < 0, direction, _rim_of_cone(probe, direction, ray))
            lit = cast(target, probe.mesh, origin, aim).side == ESCAPED
            ray += 1
        look += subgroup_size(_WIDTH)
    return _in_any_lane(lit)


@wp.kernel
def _look_inward(
    first: int,
    probes: Probes,
    target: RayTarget,
    outward: wp.array[int],
    is_open: wp.array[int],
    indoors: bool,
    tree: wp.uint64,
    narrowest: float,
    rooms: wp.array[int],
    votes: wp.array[int],
) -> None:
    """A subgroup looks from one probe into its room. Patches that see each other's inner sides share a room."""
    lane = (first + wp.tid()) % subgroup_size(_WIDTH)
    probe = draw_probe(probes, (first + wp.tid()) // subgroup_size(_WIDTH))
    row = _VOTES * probe.patch
    inverse_span = probes.patches.members[probe.mesh].inverse_span
    inward = -outward[probe.patch]
    origin = origin_of(probe, inward)
    direction = direction_of(probe, inward, 0)
    hit = cast(target, probe.mesh, origin, direction)
    seen = outerness(outward, hit.side)
    if lane == 0:
        add_int32(votes, row + _TRIED, 1)
        if hit.side != ESCAPED:
            add_int32(votes, row + _STOPPED, 1)
            add_int32(votes, row + _DEPTH, int(hit.distance * inverse_span * _DEPTH_STEPS))
        if seen < 0:
            if indoors or is_open[hit.side >> 1] != 0:
                unite(rooms, probe.patch, hit.side >> 1)

    if seen <= 0:
        return
    if not _is_wide(target, outward, probe, origin, direction, lane):
        return
    # An outer side in the dark may belong to a part within the room, such as an eye in a head.
    if hit.side != ESCAPED and not indoors:
        if not _is_lit(target, probe, origin + direction * hit.distance, hit, lane):
            return
    if lane > 0:
        return
    add_int32(votes, row + _WIDE, 1)

    if narrowest > 0.0:
        if _ball_gets_out(tree, probe, inward, direction, 0.5 * narrowest, 1.0 / inverse_span):
            add_int32(votes, row + _TOUCHED, 1)
            center = probe.point + probe.normal * (float(inward) * 0.5 * narrowest)
            add_int32(votes, row + _ENTERED, int(_is_indoors(target, outward, probe, center)))


def walls_of_open_rooms(
    triangles: Triangles,
    patches: Patches,
    tracer: Tracer,
    outward: np.ndarray,
    walls: np.ndarray,
    *,
    indoors: bool,
    narrowest: float,
) -> np.ndarray:
    """Which of the open `walls` bound a cup, a pipe or the like, and not a solid with holes.

    Args:
        indoors: every outer side counts as air, lit or not, because a scene may have no sky.
        narrowest: a way out must also let through a ball that is this many voxels wide. It takes one mesh only.
    """
    device = triangles.device
    probes, count = scatter_probes(triangles, patches, share_probes(patches, walls, _PROBES, _EQUAL_SHARE), _SEED)
    rooms = singletons(patches.count, device)
    votes = zeros(_VOTES * patches.count, wp.int32, device)
    sides = upload_int32(outward, device)
    is_open = upload_int32(walls, device)
    tree = distance_tree(triangles.as_mesh()) if narrowest else None
    tree_id = 0 if tree is None else tree.id
    launch(
        _look_inward,
        count * subgroup_threads(device, _WIDTH),
        device,
        probes,
        tracer.target,
        sides,
        is_open,
        indoors,
        tree_id,
        narrowest,
        rooms,
        votes,
        grain=128,
    )
    flatten(rooms)
    room = read_array(rooms)
    tried, stopped, depths, wide, touched, entered = read_array(votes).reshape(-1, _VOTES).T
    # A wall counts by the space behind it, so that the inside of a thin double wall does not speak for the room.
    space = walls * patches.area * (depths / _DEPTH_STEPS + np.sqrt(patches.area)) / (stopped + 1)

    def share_of(rays: np.ndarray) -> np.ndarray:
        return np.bincount(room, space * rays / np.maximum(tried, 1)) / np.maximum(np.bincount(room, space), 1e-30)

    stays_thin = share_of(wide) > WIDE_SHARE
    if narrowest:
        stays_thin &= (share_of(entered) > ENTERED_SHARE * share_of(wide)) | (share_of(touched) > SHALLOW_SHARE)
    return walls & stays_thin[room]
