"""Modelled voids: closed shells that are written facing the opposite way to the wall around them."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import fresh_int32, max_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import read_array, upload_int32, zeros
from warpvdb._runtime.union_find import flatten, singletons, unite
from warpvdb._solid.sign.probes import Probes, direction_of, draw_probe, origin_of, scatter_probes
from warpvdb._solid.sign.rays import ESCAPED, RayTarget, Tracer, cast, outerness
from warpvdb._solid.topology.patches import Patches
from warpvdb._solid.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)

_PROBES, _FEWEST_ON_A_PATCH, _MOST_ON_A_PATCH = 8192, 12, 512
_FIRST_LOOK = 6
_SEED = 32
_LOOKS, _LOOKS_IN_AIR = wp.constant(8), wp.constant(7)  # a probe in material may see some air, through a hole


@dataclass(frozen=True, eq=False)
class Hollows:
    """Each array has an entry for every patch."""

    hollow: np.ndarray  # it bounds a void
    outermost: np.ndarray  # it is the wall around a void, and lies in none itself


@wp.kernel
def _look_around(
    first: int,
    probes: Probes,
    target: RayTarget,
    outward: wp.array[int],
    senses: wp.array[int],
    siblings: wp.array[int],
    verdicts: wp.array[int],
) -> None:
    """For each patch: whether some of it lies in the air, and one more than the number of a wall around it.

    From the material around a void one sees only the inner side of its wall, and the outer sides of other voids.
    """
    probe = draw_probe(probes, first + wp.tid())
    way, sense = outward[probe.patch], senses[probe.patch]
    look, in_air = int(0), int(0)
    while look < _LOOKS and look - in_air <= _LOOKS - _LOOKS_IN_AIR:
        side = cast(target, probe.mesh, origin_of(probe, way), direction_of(probe, way, look)).side
        look += 1
        in_material = bool(False)
        if side != ESCAPED:
            in_material = outerness(outward, side) * senses[side >> 1] == sense
        if not in_material:
            in_air += 1
        elif senses[side >> 1] == sense:
            unite(siblings, probe.patch, side >> 1)
        elif fresh_int32(verdicts, 2 * probe.patch + 1) <= side >> 1:
            max_int32(verdicts, 2 * probe.patch + 1, (side >> 1) + 1)
        if in_air == 0:
            return
    if in_air >= _LOOKS_IN_AIR:
        verdicts[2 * probe.patch] = 1


def possible_hollows(triangles: Triangles, patches: Patches, senses: np.ndarray, closed: np.ndarray) -> np.ndarray:
    """The closed patches that hold a voxel, and that would fit in those of the opposite sense."""
    bulk, possible = np.abs(patches.volume), np.zeros(patches.count, bool)
    for sense in (1, -1):
        others = senses == -sense
        room = np.where(patches.in_own_mesh(others & ~closed), np.inf, patches.in_own_mesh(bulk * others))
        possible |= closed & (senses == sense) & (bulk < room)
    return possible & (bulk * np.power(triangles.spans, 3)[patches.mesh] >= 1)


def find_hollows(
    triangles: Triangles, patches: Patches, tracer: Tracer, outward: np.ndarray, senses: np.ndarray, asked: np.ndarray
) -> Hollows:
    """Which of the `asked` patches bound voids. A sense is 1 if written facing out of itself, -1 facing in, else 0."""
    device = triangles.device
    each = np.clip(_PROBES // np.maximum(patches.in_own_mesh(asked), 1), _FEWEST_ON_A_PATCH, _MOST_ON_A_PATCH)
    siblings, verdicts = singletons(patches.count, device), zeros(2 * patches.count, wp.int32, device)
    tables, exposed = (upload_int32(outward, device), upload_int32(senses, device)), np.zeros(patches.count, np.int32)
    for seed, wanted in enumerate((_FIRST_LOOK, each), _SEED):  # most are mirrored parts, which a few probes show up
        probes, count = scatter_probes(triangles, patches, wanted * (asked & (exposed == 0)), seed)
        launch(_look_around, count, device, probes, tracer.target, *tables, siblings, verdicts, grain=64)
        exposed, seen = read_array(verdicts).reshape(-1, 2).T
        if exposed[asked].all():
            return Hollows(np.zeros(patches.count, bool), np.zeros(patches.count, bool))
    flatten(siblings)
    group = read_array(siblings)

    # Deep in a foam, a void sees only other voids. It has their wall, unless one of them lies in the air.
    shared = np.zeros(patches.count, np.int32)
    np.maximum.at(shared, group, seen)
    shared[group[exposed > 0]] = 0
    wall = np.where(seen > 0, seen, shared[group]) - 1
    enclosed = asked & (exposed == 0) & (wall >= 0)

    # What stands in a void faces the opposite way too, and is solid. Each turn settles one more level of nesting.
    hollow = enclosed
    for _ in range(np.count_nonzero(enclosed)):
        hollow, before = enclosed & ~hollow[wall], hollow
        if np.array_equal(hollow, before):
            break
    outermost = np.zeros(patches.count, bool)
    outermost[wall[hollow]] = True
    return Hollows(hollow, outermost & ~enclosed)
