"""Which enclosed spaces of a scene hold air: those that the walls around them face."""

import numpy as np
import warp as wp

from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload_int32
from warpvdb._solid.topology.analysis import Topology
from warpvdb._solid.walls.probes import Probes, direction_of, draw_probe, origin_of, scatter_probes, share_probes
from warpvdb._solid.walls.rays import ESCAPED, RayTarget, Tracer, cast

wp.set_module_options(FORWARD_ONLY)

_PROBES = 1 << 14
_SEED = 18


@wp.kernel
def _vote(first: int, probes: Probes, target: RayTarget, sides: wp.array[int], votes: wp.array[wp.vec4i]) -> None:
    """A thread votes for one side of one probe, halfway to the next face, where it is well clear of the walls."""
    i = first + wp.tid()
    probe = draw_probe(probes, i >> 1)
    way = 1 - 2 * (i & 1)
    origin = origin_of(probe, way)
    direction = direction_of(probe, way, 0)
    hit = cast(target, probe.mesh, origin, direction)
    votes[i] = wp.vec4i()
    if hit.side != ESCAPED:
        at = origin + direction * (0.5 * hit.distance)
        votes[i] = wp.vec4i(int(wp.rint(at[0])), int(wp.rint(at[1])), int(wp.rint(at[2])), way * sides[probe.patch])


def votes_for_air(topology: Topology, tracer: Tracer, sides: np.ndarray) -> wp.array:
    """For one mesh, samples spread by area: x, y, z, and 1 if that lies in front of a wall or -1 if behind it."""
    triangles = topology.triangles
    patches = topology.patches
    device = topology.triangles.device
    probes, count = scatter_probes(triangles, patches, share_probes(patches, sides != 0, _PROBES, 0), _SEED)
    votes = empty(2 * count, wp.vec4i, device)
    launch(_vote, 2 * count, device, probes, tracer.target, upload_int32(sides, device), votes, grain=128)
    return votes
