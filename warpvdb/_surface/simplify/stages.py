"""Which limits the rounds run under, and when they stop."""

from collections import deque
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.loading import CompilingAhead
from warpvdb._surface.simplify.intake import PLAIN, Traits
from warpvdb._surface.simplify.rounds import Limits, Simplifier

# What costs nothing goes first, whatever slivers it leaves. Otherwise a thin plate would lose its rim before its faces.
_LOSSLESS = Limits(least_cosine=0.9, least_width=1e-5, pins_all=True)
_ROUNDING = 2e-7  # of the longest side
_CAREFUL = Limits(least_cosine=0.3, least_width=0.005)
_SLENDER = Limits(least_cosine=0.2, least_width=0.002)
_LAST_RESORT = Limits(least_cosine=-0.5, least_width=0.002)
_FORCED = Limits(least_cosine=-1.0, least_width=0.0, keeps_edges=False)
_MODULES = "proposals rebuild selection rounds"  # that every call launches from
_SHRINKING_PER_CHECK = 4
_REFERENCE_SHARE = 0.125  # of the tolerance, spent on a smaller mesh to measure against


class Simplified(NamedTuple):
    mesh: TriangleMesh  # a mesh that is not manifold may have unused vertices
    wedges: wp.array | None  # of its corners, if it had `Seams`
    error: float = 0.0  # about how far the last collapses moved the surface
    faces_for_tolerance: int | None = None  # if the budget allowed fewer, and so the tolerance gave way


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
    with CompilingAhead([f"{__package__}.{name}" for name in _MODULES.split()], mesh.device):
        simplifier = Simplifier(mesh, traits, with_drift=tolerance is not None)
        needed = None
        size = float(np.ptp(mesh.bounds, axis=0).max())
        if tolerance is not None:
            _within_tolerance(simplifier, tolerance, size)
        if max_faces is not None and simplifier.num_faces > max_faces:
            needed = None if tolerance is None else simplifier.num_faces
            if traits.is_modelled:
                lossless = _LOSSLESS._replace(most_error=_ROUNDING * size)
                _run(simplifier, lossless, max_faces, patience=4, least_gain=0.01)
            _run(simplifier, _CAREFUL, max_faces, patience=8, least_gain=0.02)
            _run_until_stuck(simplifier, _LAST_RESORT, max_faces)
            if forced:
                _run_until_stuck(simplifier, _FORCED, max_faces)
        return Simplified(simplifier.mesh(), simplifier.wedges, simplifier.error, needed)


def _run_until_stuck(simplifier: Simplifier, limits: Limits, max_faces: int) -> None:
    while (before := simplifier.num_faces) > max_faces:
        _run(simplifier, limits, max_faces, patience=24, least_gain=0.002)
        if simplifier.num_faces > 0.995 * before:
            return


def _within_tolerance(simplifier: Simplifier, tolerance: float, size: float) -> None:
    """Summed drift is quick to check but overstates. Once it is used up, distances are measured."""
    tolerance = min(tolerance, 2 * size)
    first, rest = _REFERENCE_SHARE * tolerance, (1 - _REFERENCE_SHARE) * tolerance
    _run(simplifier, _CAREFUL._replace(most_error=first, most_drift=first), 0, patience=2, least_gain=0.04)
    reference = simplifier.as_reference(rest - 4e-7 * size)  # faces are cut into pieces in float32
    _run(simplifier, _CAREFUL._replace(most_error=rest, most_drift=rest), 0, patience=2, least_gain=0.04)
    simplifier.test_each_collapse()  # these rounds cost too much to be run twice
    _run(simplifier, _SLENDER._replace(most_error=rest, reference=reference), 0, patience=6, least_gain=0.01)


def _run(simplifier: Simplifier, limits: Limits, fewest_faces: int, patience: int, least_gain: float) -> None:
    """Rounds, until the last `patience` of them have removed less than the share `least_gain` of the faces."""
    if simplifier.num_faces <= fewest_faces:
        return
    simplifier.forget_failures()
    history, done = deque([simplifier.num_faces], patience + 1), False
    while not done:
        hopeful = simplifier.run_round(limits, fewest_faces)
        history.append(simplifier.num_faces)
        stalled = len(history) > patience and history[-1] > (1 - least_gain) * history[0]
        done = simplifier.num_faces <= fewest_faces or stalled or not hopeful
        if (done or simplifier.unchecked_shrinking > _SHRINKING_PER_CHECK) and not simplifier.check():
            history, done = deque([simplifier.num_faces], patience + 1), False
