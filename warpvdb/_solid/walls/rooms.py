"""A hole or an opening: whether the room behind some open walls is closed enough to be filled."""

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.blocks import divided
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import read_array, upload_int32, zeros
from warpvdb._runtime.subgroups import least_in_subgroup, subgroup_threads
from warpvdb._runtime.union_find import flatten, unite
from warpvdb._solid.thresholds import ENTERED_SHARE, PLAIN_SPREAD, SHALLOW_SHARE, WIDE_SHARE, WIDE_SLOPE
from warpvdb._solid.topology.patches import Patches
from warpvdb._solid.triangles import Triangles
from warpvdb._solid.walls.openings import ball_votes
from warpvdb._solid.walls.probes import Probe, Probes, direction_of, draw_probe, origin_of, scatter_probes, share_probes
from warpvdb._solid.walls.rays import ESCAPED, Hit, RayTarget, Tracer, cast, outerness

wp.set_module_options(FORWARD_ONLY)

_PROBES = 4096
_EQUAL_SHARE = 32
_SEED = 16
_FIRST_SKY_LOOK = wp.constant(32)  # lower numbers seed other directions
_LOOKS_FOR_SKY = wp.constant(8)
_WIDTH = 8  # GPU threads that share a probe
_MANY_PROBES = 2**15  # they fill a GPU by themselves

# A patch's votes count its probes.
_TRIED = wp.constant(0)
_STOPPED = wp.constant(1)  # their rays met a face
_DEPTH = wp.constant(2)  # the sum of those rays' lengths
_SQUARES = wp.constant(3)  # and of their squares
_WIDE = wp.constant(4)  # they found a wide way out
_VOTES = wp.constant(5)
_DEPTH_STEPS = wp.constant(65536.0)  # in the mesh's longest side


@wp.func
def _rim_of_cone(probe: Probe, direction: wp.vec3, ray: int) -> wp.vec3:
    """One of four rays around a direction."""
    right = wp.normalize(wp.cross(direction, probe.along)) * WIDE_SLOPE
    aside = wp.where(ray < 2, right, wp.cross(direction, right))
    return wp.normalize(direction + aside * float(1 - 2 * (ray & 1)))


@wp.func
def _in_any_lane(found: bool, width: int) -> bool:
    return least_in_subgroup(wp.int64(1 - int(found)), width) == wp.int64(0)


@wp.func
def _is_wide(
    target: RayTarget, outward: wp.array[int], probe: Probe, origin: wp.vec3, direction: wp.vec3, lane: int, width: int
) -> bool:
    """Whether the cone around a ray meets only the sky and outer sides. A subgroup shares the rays."""
    blocked = bool(False)
    ray = int(lane)
    while ray < 4 and not blocked:
        blocked = outerness(outward, cast(target, probe.mesh, origin, _rim_of_cone(probe, direction, ray)).side) <= 0
        ray += width
    return not _in_any_lane(blocked, width)


@wp.func
def _is_lit(target: RayTarget, probe: Probe, point: wp.vec3, hit: Hit, lane: int, width: int) -> bool:
    """Whether a wide piece of the sky can be seen from where a ray has hit. A subgroup shares the looks."""
    origin = point + hit.normal * probe.lift
    lit = bool(False)
    look = int(lane)
    while look < _LOOKS_FOR_SKY and not lit:
        state = probe.state + wp.uint32(_FIRST_SKY_LOOK + look)
        direction = wp.normalize(hit.normal + wp.sample_unit_sphere_surface(state) * 0.999)
        lit = bool(True)
        ray = int(-1)
        while ray < 4 and lit:
            aim = wp.where(ray < 0, direction, _rim_of_cone(probe, direction, ray))
            lit = cast(target, probe.mesh, origin, aim).side == ESCAPED
            ray += 1
        look += width
    return _in_any_lane(lit, width)


@wp.kernel
def _look_inward(
    first: int,
    probes: Probes,
    target: RayTarget,
    outward: wp.array[int],
    is_open: wp.array[int],
    indoors: bool,
    width: int,
    rooms: wp.array[int],
    votes: wp.array[int],
    is_wide: wp.array[wp.bool],
) -> None:
    """`width` threads look from one probe into its room. Patches that see each other's inner sides share a room."""
    lane = (first + wp.tid()) % width
    number = (first + wp.tid()) // width
    probe = draw_probe(probes, number)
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
            depth = hit.distance * inverse_span
            add_int32(votes, row + _DEPTH, int(depth * _DEPTH_STEPS))
            add_int32(votes, row + _SQUARES, int(depth * depth * _DEPTH_STEPS))
        if seen < 0:
            if indoors or is_open[hit.side >> 1] != 0:
                unite(rooms, probe.patch, hit.side >> 1)

    if seen <= 0:
        return
    if not _is_wide(target, outward, probe, origin, direction, lane, width):
        return
    # An outer side in the dark may belong to a part within the room, such as an eye in a head.
    if hit.side != ESCAPED and not indoors:
        if not _is_lit(target, probe, origin + direction * hit.distance, hit, lane, width):
            return
    if lane == 0:
        add_int32(votes, row + _WIDE, 1)
        is_wide[number] = True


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
    # The union-find of the rooms and the votes lie side by side, so that one round trip reads both.
    block = upload_int32(np.concatenate([np.arange(patches.count), np.zeros(_VOTES * patches.count, int)]), device)
    rooms, votes = divided(block, patches.count, _VOTES * patches.count)
    sides = upload_int32(outward, device)
    is_open = upload_int32(walls, device)
    is_wide = zeros(count, wp.bool, device)
    width = subgroup_threads(device, _WIDTH) if count < _MANY_PROBES else 1
    target = tracer.target
    launch(
        _look_inward,
        count * width,
        device,
        probes,
        target,
        sides,
        is_open,
        indoors,
        width,
        rooms,
        votes,
        is_wide,
        grain=128,
    )
    flatten(rooms)
    found = read_array(block)
    room = found[: patches.count]
    tried, stopped, depths, squares, wide = found[patches.count :].reshape(-1, _VOTES).T
    depths = depths / _DEPTH_STEPS
    # A wall counts by the space behind it, so that the inside of a thin double wall does not speak for the room.
    space = walls * patches.area * (depths + np.sqrt(patches.area)) / (stopped + 1)

    # Where most of a wall is lined so, its few long rays tell the size of the room that the ways out belong to.
    spread = stopped * (squares / _DEPTH_STEPS) / np.maximum(depths**2, 1e-30)
    lining = np.maximum(spread / PLAIN_SPREAD, 1)

    def share_of(rays: np.ndarray) -> np.ndarray:
        return np.bincount(room, space * rays / np.maximum(tried, 1)) / np.maximum(np.bincount(room, space), 1e-30)

    stays_thin = share_of(wide * lining) > WIDE_SHARE
    if narrowest:
        touched, entered = ball_votes(triangles, probes, target, sides, is_wide, narrowest)
        stays_thin &= (share_of(entered) > ENTERED_SHARE * share_of(wide)) | (share_of(touched) > SHALLOW_SHARE)
    return walls & stays_thin[room]
