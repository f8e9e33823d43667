"""For `close_gaps`: whether a ball of that width can come in through a room's wide ways out."""

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import read_array, zeros
from warpvdb._solid.triangles import Triangles, distance_tree
from warpvdb._solid.walls.probes import Probe, Probes, direction_of, draw_probe
from warpvdb._solid.walls.rays import RayTarget, cast, outerness

wp.set_module_options(FORWARD_ONLY)

_SNUG = wp.constant(0.97)  # of its radius: a ball that is no nearer to any face is free
_LOOKS = wp.constant(32)
_MOST_MOVES = wp.constant(256)


@wp.func
def _ball_gets_out(tree: wp.uint64, start: wp.vec3, direction: wp.vec3, radius: float, span: float) -> bool:
    """Whether a ball is free where it starts, and can leave along a direction, sliding past what it meets."""
    center = wp.vec3(start)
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


@wp.kernel
def _roll_out(
    first: int,
    probes: Probes,
    target: RayTarget,
    outward: wp.array[int],
    is_wide: wp.array[wp.bool],
    tree: wp.uint64,
    radius: float,
    votes: wp.array[int],
) -> None:
    """A thread sends a ball from one probe along its way out."""
    if not is_wide[first + wp.tid()]:
        return
    probe = draw_probe(probes, first + wp.tid())
    inward = -outward[probe.patch]
    center = probe.point + probe.normal * (float(inward) * radius)
    span = 1.0 / probes.patches.members[probe.mesh].inverse_span
    if _ball_gets_out(tree, center, direction_of(probe, inward, 0), radius, span):
        add_int32(votes, 2 * probe.patch, 1)
        add_int32(votes, 2 * probe.patch + 1, int(_is_indoors(target, outward, probe, center)))


def ball_votes(
    triangles: Triangles, probes: Probes, target: RayTarget, outward: wp.array, is_wide: wp.array, width: float
) -> np.ndarray:
    """For one mesh, (2, P): how many of each patch's probes a ball from outside touches, and touches from indoors."""
    tree = distance_tree(triangles.as_mesh())
    votes = zeros(2 * outward.size, wp.int32, triangles.device)
    launch(
        _roll_out, is_wide.size, votes.device, probes, target, outward, is_wide, tree.id, width / 2, votes, grain=128
    )
    return read_array(votes).reshape(-1, 2).T
