"""Modelled voids: closed shells that are written facing the opposite way to the wall around them."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int32, fresh_int32, max_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read_array, upload_int32, zeros
from warpvdb._runtime.structs import make
from warpvdb._runtime.union_find import flatten, singletons, unite
from warpvdb._solid.topology.analysis import Topology
from warpvdb._solid.topology.closure import Closure
from warpvdb._solid.topology.patches import Patches
from warpvdb._solid.triangles import Triangles
from warpvdb._solid.walls.probes import Probe, Probes, direction_of, draw_probe, origin_of, scatter_probes
from warpvdb._solid.walls.rays import ESCAPED, RayTarget, Tracer, cast, outerness

wp.set_module_options(FORWARD_ONLY)

_PROBES = 4096
_FEWEST_ON_A_PATCH = 12
_MOST_ON_A_PATCH = 512
_SEED = 32
_MORE_LOOKS = wp.constant(7)
_LOOKS_IN_AIR = wp.constant(7)  # a probe in material may see some air, through a hole
_MOST_OWN_CROSSINGS = wp.constant(32)


@dataclass(frozen=True, eq=False)
class Hollows:
    """Each array has an entry for every patch."""

    hollow: np.ndarray  # it bounds a void
    outermost: np.ndarray  # it is the wall around a void, and lies in none itself


@wp.struct
class _Survey:
    probes: Probes
    target: RayTarget
    outward: wp.array[int]
    senses: wp.array[int]
    closed: wp.array[int]
    in_air: wp.array[int]  # for each probe, how many of its looks saw no material
    verdicts: wp.array[int]  # for each patch: whether some of it lies in the air, and one more than a wall around it


@wp.func
def _material_seen(survey: _Survey, probe: Probe, look: int) -> int:
    """The patch that a ray meets from within the material, or -1.

    From the material around a void one sees only the inner side of its wall, and the outer sides of other voids.
    """
    way = survey.outward[probe.patch]
    side = cast(survey.target, probe.mesh, origin_of(probe, way), direction_of(probe, way, look)).side
    if side == ESCAPED:
        return -1
    return wp.where(
        outerness(survey.outward, side) * survey.senses[side >> 1] == survey.senses[probe.patch], side >> 1, -1
    )


@wp.func
def _is_under_a_hole(survey: _Survey, probe: Probe) -> bool:
    """Whether the air that a probe sees comes through a hole in a wall around it.

    A look back through its own patch then meets that wall from within. From the open air it would meet it from without.
    """
    way = -survey.outward[probe.patch]
    origin = origin_of(probe, way)
    direction = probe.normal * float(way)
    for _ in range(_MOST_OWN_CROSSINGS):
        hit = cast(survey.target, probe.mesh, origin, direction)
        if hit.side == ESCAPED:
            return False
        if survey.senses[hit.side >> 1] != survey.senses[probe.patch]:
            return outerness(survey.outward, hit.side) < 0 and survey.closed[hit.side >> 1] != 0
        origin += direction * hit.distance - hit.normal * probe.lift
    return False


@wp.kernel
def _look_around(first: int, survey: _Survey, siblings: wp.array[int]) -> None:
    """A thread looks once from one probe, and notes the wall or the other void that it sees."""
    number = first + wp.tid()
    probe = draw_probe(survey.probes, number)
    seen = _material_seen(survey, probe, 0)
    survey.in_air[number] = int(seen < 0)
    if seen >= 0:
        if survey.senses[seen] == survey.senses[probe.patch]:
            unite(siblings, probe.patch, seen)
        elif fresh_int32(survey.verdicts, 2 * probe.patch + 1) <= seen:
            max_int32(survey.verdicts, 2 * probe.patch + 1, seen + 1)


@wp.kernel
def _look_again(first: int, survey: _Survey) -> None:
    """A thread looks once more from a probe that saw air, until one probe of its patch has seen little else."""
    i = first + wp.tid()
    number = i // _MORE_LOOKS
    if survey.in_air[number] == 0:
        return
    probe = draw_probe(survey.probes, number)
    if fresh_int32(survey.verdicts, 2 * probe.patch) == 0:
        if _material_seen(survey, probe, 1 + i % _MORE_LOOKS) < 0:
            if add_int32(survey.in_air, number, 1) + 1 >= _LOOKS_IN_AIR:
                if not _is_under_a_hole(survey, probe):
                    survey.verdicts[2 * probe.patch] = 1


def possible_hollows(triangles: Triangles, patches: Patches, closure: Closure, senses: np.ndarray) -> np.ndarray:
    """The closed patches that hold a voxel, and that would fit in those of the opposite sense."""
    closed = closure.closed
    bulk = np.abs(closure.volume)
    possible = np.zeros(patches.count, bool)
    if not (closed.any() and senses.min() < 0 < senses.max()):
        return possible
    for sense in (1, -1):
        others = senses == -sense
        room = np.where(patches.in_own_mesh(others & ~closed), np.inf, patches.in_own_mesh(bulk * others))
        possible |= closed & (senses == sense) & (bulk < room)
    is_guest = closure.host != np.arange(patches.count)
    return possible & ~is_guest & (bulk * np.power(triangles.spans, 3).take(patches.mesh) >= 1)


def find_hollows(
    topology: Topology, tracer: Tracer, outward: np.ndarray, senses: np.ndarray, asked: np.ndarray
) -> Hollows:
    """Which of the `asked` patches bound voids. A sense is 1 if written facing out of itself, -1 facing in, else 0."""
    triangles = topology.triangles
    patches = topology.patches
    device = triangles.device
    each = np.clip(_PROBES // np.maximum(patches.in_own_mesh(asked), 1), _FEWEST_ON_A_PATCH, _MOST_ON_A_PATCH)
    probes, count = scatter_probes(triangles, patches, each * asked, _SEED)
    siblings = singletons(patches.count, device)
    verdicts = zeros(2 * patches.count, wp.int32, device)
    survey = make(
        _Survey,
        probes=probes,
        target=tracer.target,
        in_air=empty(count, wp.int32, device),
        outward=upload_int32(outward, device),
        senses=upload_int32(senses, device),
        closed=upload_int32(topology.closure.closed, device),
        verdicts=verdicts,
    )
    launch(_look_around, count, device, survey, siblings, grain=128)
    launch(_look_again, _MORE_LOOKS * count, device, survey, grain=512)
    exposed, seen = read_array(verdicts).reshape(-1, 2).T
    if exposed[asked].all():  # they are mirrored parts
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
