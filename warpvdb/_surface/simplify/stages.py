"""Which limits the rounds run under, and when they stop."""

from collections import deque
from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._mesh.measures import mass_properties
from warpvdb._mesh.triangle_mesh import TriangleMesh, measure_bounds
from warpvdb._runtime.loading import CompilingAhead
from warpvdb._surface.batches import in_batches
from warpvdb._surface.simplify.intake import PLAIN, Traits
from warpvdb._surface.simplify.rounds import Limits, Simplifier
from warpvdb._surface.simplify.thinning import thinned

# What costs nothing goes first, whatever slivers it leaves. Otherwise a thin plate would lose its rim before its faces.
_LOSSLESS = Limits(least_cosine=0.9, least_width=1e-5, pins_all=True)
_ROUNDING = 2e-7  # of the longest side
_CAREFUL = Limits(least_cosine=0.3, least_width=0.005)
_SLENDER = Limits(least_cosine=0.2, least_width=0.002)
_LAST_RESORT = Limits(least_cosine=-0.5, least_width=0.002)
_FORCED = Limits(least_cosine=-1.0, least_width=0.0, keeps_edges=False)
_MODULES = "proposals collisions rebuild selection rounds"  # that every call launches from
_SHRINKING_PER_CHECK = 4
_REFERENCE_SHARE = 0.125  # of the tolerance, spent on a smaller mesh to measure against
# Up to this budget, faces grow so large against the walls that a look at the whole result would mostly fail.
_MOST_FACES_TESTED = 20_000

# With so few faces, one collapse can take a corner off a thin plate. Other limits lead to other collapses.
_FEW_FACES = 100
_MOST_VOLUME_CHANGE = 0.02
_SECOND_TRIES = Limits(0.3, 1e-4), Limits(-0.5, 1e-4), Limits(0.6, 0.001), Limits(0.0, 0.001)

_WORTHWHILE = 0.15  # of the way to the budget, in the rounds that patience allows

_Plan = Generator[Limits, bool, None]  # for one mesh: it gives each round's limits, and hears whether options are left


class Simplified(NamedTuple):
    mesh: TriangleMesh  # a mesh that is not manifold may have unused vertices
    wedges: wp.array | None  # of its corners, if it had `Seams`
    error: float = 0.0  # about how far the last collapses moved the surface
    faces_for_tolerance: int | None = None  # if the budget allowed fewer, and so the tolerance gave way
    pieces: int | None = None  # if they were counted


def simplify(
    mesh: TriangleMesh,
    max_faces: int | None = None,
    tolerance: float | None = None,
    traits: Traits = PLAIN,
    *,
    forced: bool = False,
) -> Simplified:
    """As few faces as stay within `tolerance` of a welded mesh both ways, and no more than `max_faces` if that can be.

    `forced` gets a mesh that is not manifold to its budget at the cost of whole faces.
    """
    if not mesh.num_faces or (tolerance is None and (max_faces is None or mesh.num_faces <= max_faces)):
        return Simplified(mesh, traits.seams and traits.seams.wedges)
    is_dense = tolerance is None and traits.is_closed and not traits.is_modelled and not traits.seams
    budget = max_faces if is_dense else None
    if budget and budget <= _MOST_FACES_TESTED:
        return simplify_each([mesh], budget)[0]
    with _compiling(mesh.device):
        meshes = thinned([mesh], budget) if budget else [mesh]
        simplifier = Simplifier(meshes, [mesh.bounds], traits, with_drift=tolerance is not None)
        needed = None
        size = float(np.ptp(mesh.bounds, axis=0).max())
        if tolerance is not None:
            _run_all(simplifier, [_within_tolerance(simplifier, tolerance, size)])
        if max_faces is not None and simplifier.num_faces[0] > max_faces:
            needed = None if tolerance is None else simplifier.num_faces[0]
            lossless = _ROUNDING * size if traits.is_modelled else None
            _run_all(simplifier, [_within_budget(simplifier, 0, max_faces, lossless, forced=forced)])
        return Simplified(simplifier.meshes()[0], simplifier.wedges, simplifier.errors[0], needed)


def simplify_each(meshes: Sequence[TriangleMesh], max_faces: int) -> list[Simplified]:
    """What `simplify` gives for each of some sound surfaces from voxels. Those with small budgets go in batches."""
    if max_faces > _MOST_FACES_TESTED:
        return [simplify(mesh, max_faces) for mesh in meshes]
    made = {mesh: Simplified(mesh, None) for mesh in meshes}
    large = [mesh for mesh in meshes if mesh.num_faces > max_faces]
    device = meshes[0].device
    with _compiling(device):
        measure_bounds(large)
        thin = dict(zip(large, thinned(large, max_faces), strict=True))
        for batch in in_batches(large, lambda mesh: thin[mesh].num_faces, device):
            smaller = _cut([thin[mesh] for mesh in batch], [mesh.bounds for mesh in batch], max_faces, _CAREFUL)
            made |= zip(batch, smaller, strict=True)
        if max_faces < _FEW_FACES:
            made |= {mesh: _nearest_in_volume(made[mesh], mesh, thin[mesh], max_faces) for mesh in large}
    return [made[mesh] for mesh in meshes]


def _cut(meshes: list[TriangleMesh], bounds: list[np.ndarray], max_faces: int, careful: Limits) -> list[Simplified]:
    simplifier = Simplifier(meshes, bounds, PLAIN)
    simplifier.test_each_collapse()
    _run_all(simplifier, [_within_budget(simplifier, mesh, max_faces, careful=careful) for mesh in range(len(meshes))])
    rows = zip(simplifier.meshes(), simplifier.errors, simplifier.count_pieces(), strict=True)
    return [Simplified(small, None, error, pieces=pieces) for small, error, pieces in rows]


def _nearest_in_volume(best: Simplified, whole: TriangleMesh, thin: TriangleMesh, max_faces: int) -> Simplified:
    """Cuts `thin` again under other limits, while the best so far has not the volume of `whole`."""
    volume = mass_properties(whole.vertices, whole.faces, whole.bounds).volume

    def change(made: Simplified) -> float:
        return abs(mass_properties(made.mesh.vertices, made.mesh.faces, whole.bounds).volume - volume)

    for limits in _SECOND_TRIES:
        if best.mesh.num_faces > max_faces or change(best) <= _MOST_VOLUME_CHANGE * abs(volume):
            break
        (other,) = _cut([thin], [whole.bounds], max_faces, limits)
        if other.mesh.num_faces <= max_faces:
            best = min(best, other, key=change)
    return best


def _compiling(device: wp.Device) -> CompilingAhead:
    return CompilingAhead([f"{__package__}.{name}" for name in _MODULES.split()], device)


def _run_all(simplifier: Simplifier, plans: Sequence[_Plan]) -> None:
    """Rounds of the whole batch, until each mesh's plan has ended."""
    limits = [next(plan, None) for plan in plans]
    while any(limits):
        for mesh, is_hopeful in enumerate(simplifier.run_round(limits)):
            if limits[mesh] is not None:
                try:
                    limits[mesh] = plans[mesh].send(is_hopeful)
                except StopIteration:
                    limits[mesh] = None


def _within_budget(
    simplifier: Simplifier,
    mesh: int,
    max_faces: int,
    lossless: float | None = None,
    *,
    forced: bool = False,
    careful: Limits = _CAREFUL,
) -> _Plan:
    if lossless is not None:
        limits = _LOSSLESS._replace(most_error=lossless, fewest_faces=max_faces)
        yield from _rounds(simplifier, mesh, limits, patience=4, least_gain=0.01)
    careful = careful._replace(fewest_faces=max_faces, is_hasty=lossless is None)
    yield from _rounds(simplifier, mesh, careful, patience=8, least_gain=0.02)
    last_resort = _LAST_RESORT._replace(fewest_faces=max_faces)
    yield from _until_stuck(simplifier, mesh, last_resort, may_give_up=lossless is None)
    if forced:
        yield from _until_stuck(simplifier, mesh, _FORCED._replace(fewest_faces=max_faces))


def _until_stuck(simplifier: Simplifier, mesh: int, limits: Limits, *, may_give_up: bool = False) -> _Plan:
    """One that `may_give_up` also ends when the gains are far too small for what is left to do."""
    while (before := simplifier.num_faces[mesh]) > limits.fewest_faces:
        least_gain = max(_WORTHWHILE * (1 - limits.fewest_faces / before) * may_give_up, 0.002)
        yield from _rounds(simplifier, mesh, limits, patience=24, least_gain=least_gain)
        if simplifier.num_faces[mesh] > (1 - 2.5 * least_gain) * before:
            return


def _within_tolerance(simplifier: Simplifier, tolerance: float, size: float) -> _Plan:
    """Summed drift is quick to check but overstates. Once it is used up, distances are measured."""
    tolerance = min(tolerance, 2 * size)
    first = _REFERENCE_SHARE * tolerance
    rest = tolerance - first
    yield from _rounds(simplifier, 0, _CAREFUL._replace(most_error=first, most_drift=first), 2, least_gain=0.04)
    reference = simplifier.as_reference(rest - 4e-7 * size)  # faces are cut into pieces in float32
    yield from _rounds(simplifier, 0, _CAREFUL._replace(most_error=rest, most_drift=rest), 2, least_gain=0.04)
    simplifier.test_each_collapse()  # these rounds cost too much to be run twice
    yield from _rounds(simplifier, 0, _SLENDER._replace(most_error=rest, reference=reference), 6, least_gain=0.01)


def _rounds(simplifier: Simplifier, mesh: int, limits: Limits, patience: int, least_gain: float) -> _Plan:
    """Until the last `patience` of them have removed less than the share `least_gain` of the faces."""
    if simplifier.num_faces[mesh] <= limits.fewest_faces:
        return
    simplifier.forget_failures(mesh)
    history = deque([simplifier.num_faces[mesh]], patience + 1)
    is_done = False
    while not is_done:
        is_hopeful = yield limits
        history.append(simplifier.num_faces[mesh])
        has_stalled = len(history) > patience and history[-1] > (1 - least_gain) * history[0]
        is_done = history[-1] <= limits.fewest_faces or has_stalled or not is_hopeful
        if (is_done or simplifier.unchecked_shrinking > _SHRINKING_PER_CHECK) and not simplifier.check():
            history = deque([simplifier.num_faces[mesh]], patience + 1)
            is_done = False
