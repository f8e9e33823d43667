"""Asking rays whether the span over a loop closes a room, or only hangs in the open air."""

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import upload
from warpvdb._runtime.subgroups import subgroup_size, subgroup_threads
from warpvdb._solid.repair.least_area import Spans, span_of
from warpvdb._solid.sign.probes import direction_of, origin_of, probe_on
from warpvdb._solid.sign.rays import RayTarget, Tracer, cast, outerness
from warpvdb._solid.topology.boundary import Loops, mesh_of_edge, patch_of_edge

wp.set_module_options(FORWARD_ONLY)

# Areas, in squares of the model's size. A small span can enclose little, and is taken on trust.
_SMALL, _LARGE = wp.constant(1 / 4096), wp.constant(1 / 16)
_PROBES, _PROBES_IF_LARGE = wp.constant(12.0), wp.constant(128.0)
_LOOKS, _ENOUGH = wp.constant(8), wp.constant(2)  # from a point beside a room, so many rays meet its walls at least
_WIDTH = wp.constant(32)  # GPU threads that share a triangle's probes


@wp.kernel
def _look_behind(
    first: int,
    loops: Loops,
    spans: Spans,
    target: RayTarget,
    weights: wp.array[int],
    counted: wp.array[int],
    sizes: wp.array[float],
    votes: wp.array[int],
) -> None:
    i, width = first + wp.tid(), subgroup_size(_WIDTH)
    edge = i // width
    face, mesh, patch = span_of(loops, spans, edge), mesh_of_edge(loops, edge), patch_of_edge(loops, edge)
    if face[0] < 0 or counted[patch] != 0:
        return
    area, unit = spans.areas[loops.roots[edge]], sizes[mesh] * sizes[mesh]
    if area <= _SMALL * unit:
        return
    member, points = loops.patches.members[mesh], loops.patches.points
    a, b, c = points[face[0]], points[face[1]], points[face[2]]
    front = wp.cross(b - a, c - a)
    state = wp.rand_init(face[1] - member.first_vertex, face[2] - member.first_vertex)
    wanted = wp.where(area > _LARGE * unit, _PROBES_IF_LARGE, _PROBES) * 0.5 * wp.length(front) / area
    count, seed = int(wanted + 0.999 * wp.randf(state)), wp.randi(state)
    for number in range(i % width, count, width):
        probe = probe_on(member, mesh, patch, a, b, c, front, wp.rand_init(seed, number))
        look, inner = int(0), int(0)
        while look < _LOOKS and inner < _ENOUGH:
            way = wp.where(2 * look < _LOOKS, -1, 1)  # where a span folds over, its room is in front
            side = cast(target, mesh, origin_of(probe, way), direction_of(probe, way, look)).side
            inner += int(outerness(weights, side) < 0)
            look += 1
        add_int32(votes, loops.roots[edge], wp.where(inner < _ENOUGH, -1, 1))


def vote_on_spans(
    loops: Loops, spans: Spans, tracer: Tracer, weights: wp.array, counted: wp.array, sizes: np.ndarray, votes: wp.array
) -> None:
    """Add to `votes`, at each loop's root, its probes that lie beside a room less those that do not."""
    device = votes.device
    inputs = loops, spans, tracer.target, weights, counted, upload(sizes.astype(np.float32), wp.float32, device)
    launch(_look_behind, votes.size * subgroup_threads(device, _WIDTH), device, *inputs, votes, grain=256)
