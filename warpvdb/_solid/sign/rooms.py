"""A hole or an opening: whether the room behind some open walls is closed enough to be filled."""

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import read_array, upload_int32, zeros
from warpvdb._runtime.union_find import flatten, singletons, unite
from warpvdb._solid.sign.probes import Probe, Probes, direction_of, draw_probe, origin_of, scatter_probes, share_probes
from warpvdb._solid.sign.rays import ESCAPED, RayTarget, Tracer, cast, outerness
from warpvdb._solid.topology.patches import Patches
from warpvdb._solid.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)

_PROBES, _EQUAL_SHARE = 4096, 32
_SEED = 16
_WIDE_SHARE = 0.02  # a room is open once this share of the rays from its walls finds a wide way out
_WIDE_SLOPE = wp.constant(0.268)  # a way out is wide if a cone of 15 degrees around the ray gets out too

_ENTERED_SHARE = 0.05  # of the wide ways out: a ball gets through only near the middle of an opening
_SHALLOW_SHARE = 0.4  # walls that a ball can touch this much of, without entering, are only a curved sheet
_SNUG = wp.constant(0.97)  # of its radius: a ball that is no nearer to any face is free
_LOOKS = wp.constant(32)
_MOST_MOVES = wp.constant(256)


@wp.func
def _ball_gets_out(tree: wp.uint64, probe: Probe, inward: int, direction: wp.vec3, radius: float, span: float) -> bool:
    """Whether a ball can touch the probe's point, and then leave along a direction, sliding past what it meets."""
    center = probe.point + probe.normal * (float(inward) * radius)
    travelled, pushes = float(0.0), int(0)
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
    look, inner = int(0), int(0)
    while look < _LOOKS:
        direction = direction_of(probe, 1 - 2 * (look & 1), look)
        inner += int(outerness(outward, cast(target, probe.mesh, point, direction).side) < 0)
        look += 1
    return 2 * inner >= _LOOKS


@wp.kernel
def _look_inward(
    first: int,
    probes: Probes,
    target: RayTarget,
    outward: wp.array[int],
    indoors: bool,
    narrowest: float,
    rooms: wp.array[int],
    votes: wp.array[int],
) -> None:
    """Patches that see each other's inner sides share a room.

    For each patch: wide ways out, probes, the probes that a ball from outside can touch, and those it enters to touch.
    """
    probe = draw_probe(probes, first + wp.tid())
    inward = -outward[probe.patch]
    origin, direction = origin_of(probe, inward), direction_of(probe, inward, 0)
    right = wp.normalize(wp.cross(direction, probe.along)) * _WIDE_SLOPE
    up = wp.cross(direction, right)
    add_int32(votes, 4 * probe.patch + 1, 1)
    ray = int(0)
    aim = direction
    while ray < 5:
        side = cast(target, probe.mesh, origin, wp.normalize(aim)).side
        if side != ESCAPED and not (indoors and outerness(outward, side) > 0):
            if ray == 0 and outerness(outward, side) < 0:
                unite(rooms, probe.patch, side >> 1)
            return
        aim = direction + wp.where(ray < 2, right, up) * float(1 - 2 * (ray & 1))
        ray += 1
    add_int32(votes, 4 * probe.patch, 1)
    if narrowest > 0.0:
        span = 1.0 / probes.patches.members[probe.mesh].inverse_span
        if _ball_gets_out(target.tree, probe, inward, direction, 0.5 * narrowest, span):
            add_int32(votes, 4 * probe.patch + 2, 1)
            center = probe.point + probe.normal * (float(inward) * 0.5 * narrowest)
            add_int32(votes, 4 * probe.patch + 3, int(_is_indoors(target, outward, probe, center)))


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
        indoors: a ray that meets a wall's outer side has got out too, because a scene may have no sky.
        narrowest: a way out must also let through a ball that is this many voxels wide. It takes one mesh only.
    """
    device = triangles.device
    probes, count = scatter_probes(triangles, patches, share_probes(patches, walls, _PROBES, _EQUAL_SHARE), _SEED)
    rooms, votes = singletons(patches.count, device), zeros(4 * patches.count, wp.int32, device)
    known = upload_int32(outward if indoors else outward * walls, device)
    launch(_look_inward, count, device, probes, tracer.target, known, indoors, narrowest, rooms, votes, grain=128)
    flatten(rooms)
    room, (wide, tried, touched, entered) = read_array(rooms), read_array(votes).reshape(-1, 4).T
    area = patches.area * walls

    def share_of(rays: np.ndarray) -> np.ndarray:
        return np.bincount(room, area * rays / np.maximum(tried, 1)) / np.maximum(np.bincount(room, area), 1e-30)

    is_open = share_of(wide) > _WIDE_SHARE
    if narrowest:
        is_open &= (share_of(entered) > _ENTERED_SHARE * share_of(wide)) | (share_of(touched) > _SHALLOW_SHARE)
    return walls & is_open[room]
