"""Which side of an open patch is outside, told by rays and not by face order.

This follows Takayama et al., "A Simple Method for Correcting Facet Orientations in Polygon Meshes Based on Ray
Casting" (2014): the side from which more rays get out is the outer one.
"""

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import read_array, upload_int32, zeros
from warpvdb._solid.thresholds import SEEN_SHARE, SIGHT_DEVIATIONS, SIGHT_RATIO
from warpvdb._solid.topology.patches import Patches
from warpvdb._solid.triangles import Triangles
from warpvdb._solid.walls.probes import Probes, direction_of, draw_probe, origin_of, scatter_probes, share_probes
from warpvdb._solid.walls.rays import ESCAPED, RayTarget, Tracer, cast, outerness

wp.set_module_options(FORWARD_ONLY)

_PROBES = 4096
_EQUAL_SHARE = 32
_MOST_ON_A_PATCH = 512
_FEWEST_ON_A_PATCH = 1.5  # fewer could not settle it: the shreds of a soup stay sheets, and the flood decides
_SPECK = 1e-5  # of its mesh's area: a smaller patch has no hole worth capping, and rays among specks are slow
_ROUNDS = 2
_DOUBT = 3  # rays: with a few probes, some that get out through holes must not make a wall a sheet


@wp.kernel
def _look_both_ways(
    first: int, probes: Probes, target: RayTarget, outward: wp.array[int], by_neighbors: bool, votes: wp.array[int]
) -> None:
    """A thread casts one ray. A patch counts those that get out from its front, from its back, and its probes."""
    i = first + wp.tid()
    probe = draw_probe(probes, i >> 1)
    way = 1 - 2 * (i & 1)
    side = cast(target, probe.mesh, origin_of(probe, way), direction_of(probe, way, 0)).side
    if side == ESCAPED or (by_neighbors and outerness(outward, side) > 0):
        add_int32(votes, 3 * probe.patch + (i & 1), 1)
    if (i & 1) == 0:
        add_int32(votes, 3 * probe.patch + 2, 1)


def orient_by_sight(
    triangles: Triangles, patches: Patches, tracer: Tracer, outward: np.ndarray, doubtful: np.ndarray
) -> np.ndarray:
    """`outward` with the `doubtful` patches filled in: 1 or -1, or 0 if both sides are seen alike, or neither is."""
    device = triangles.device
    wanted = share_probes(patches, doubtful, _PROBES, _EQUAL_SHARE).clip(max=_MOST_ON_A_PATCH)
    outward = outward * ~doubtful
    unsettled = (wanted >= _FEWEST_ON_A_PATCH) & (patches.area > _SPECK * patches.in_own_mesh(patches.area))
    votes = zeros(3 * patches.count, wp.int32, device)
    for attempt in range(_ROUNDS):
        if not unsettled.any():
            break
        # Deep in a hollow few rays get out, so the second round also counts a view of a settled patch's outer side.
        probes, count = scatter_probes(triangles, patches, wanted * unsettled * (1 + attempt), attempt)
        known = upload_int32(outward, device)
        launch(_look_both_ways, 2 * count, device, probes, tracer.target, known, attempt > 0, votes, grain=128)
        front, back, tried = read_array(votes).reshape(-1, 3).T
        more = np.maximum(front, back)
        fewer = np.minimum(front, back)
        clear = unsettled & (more - fewer > SIGHT_DEVIATIONS * np.sqrt(more + fewer)) & (more > SIGHT_RATIO * fewer)
        outward[clear] = np.sign(front - back)[clear]
        unsettled = unsettled & ~clear & (fewer < SEEN_SHARE * tried + _DOUBT)
    return outward
