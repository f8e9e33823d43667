"""One round of collapses, and what is kept from one round to the next."""

import math
from typing import NamedTuple

import warp as wp

from warpvdb._bvh.self_intersections import crossing_faces
from warpvdb._mesh.parts import first_at_position
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.atomics import or_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import at_most, empty, read, zeros
from warpvdb._runtime.structs import make
from warpvdb._surface.simplify.collisions import refuse_collisions
from warpvdb._surface.simplify.deviation import Reference
from warpvdb._surface.simplify.drift import refuse_drift
from warpvdb._surface.simplify.face_tree import fit_tree
from warpvdb._surface.simplify.intake import Traits, scale_of, to_mesh, to_surface
from warpvdb._surface.simplify.proposals import examine_winners, price, propose
from warpvdb._surface.simplify.rebuild import keep_cheapest, rebuild, settle
from warpvdb._surface.simplify.rules import Rules
from warpvdb._surface.simplify.selection import select
from warpvdb._surface.simplify.surface import STALE, TANGLED, THOROUGH, Collapses, Surface

wp.set_module_options(FORWARD_ONLY)

# The share of the vertices that propose in a round. More takes fewer rounds but strays from the order of cost, which
# leaves no trace while the faces are many.
_SHARE, _EARLY_SHARE, _MANY_FACES = 0.4, 0.6, 250_000
_ASSET_SHARE = 0.2  # an artist's mesh has few faces to spare, so the order matters more


class Limits(NamedTuple):
    """What a round may do. Distances are in world units."""

    least_cosine: float
    least_width: float
    most_error: float = math.inf
    most_drift: float | None = None
    reference: Reference | None = None
    keeps_edges: bool = True
    pins_all: bool = False


@wp.kernel
def _forget_failures(first: int, surface: Surface) -> None:
    vertex = first + wp.tid()
    surface.choices[vertex] = STALE
    surface.failed[vertex] = wp.uint64(0)
    surface.flags[vertex] = surface.flags[vertex] & ~THOROUGH


@wp.kernel
def _mark_tangles(first: int, crossing: wp.array[int], surface: Surface) -> None:
    face = first + wp.tid()
    if crossing[face] != 0:
        for k in range(3):
            or_int32(surface.flags, surface.faces[face][k], TANGLED)


@wp.kernel
def _find_copies(first: int, firsts: wp.array[int], found: wp.array[int]) -> None:
    if firsts[first + wp.tid()] != first + wp.tid():
        found[0] = 1


class Simplifier:
    """A manifold mesh keeps its topology, and gets no new crossings. Any other keeps only its shape."""

    def __init__(self, mesh: TriangleMesh, traits: Traits, with_drift: bool) -> None:
        self._scale, self._device, self._with_drift = scale_of(mesh), mesh.device, with_drift
        self._center = wp.vec3d(mesh.bounds.mean(axis=0) * self._scale)
        self._surface = to_surface(mesh, self._scale, traits, with_drift)
        self._share = _ASSET_SHARE if traits.seams else _SHARE
        self._is_manifold = traits.is_manifold
        self.error = 0.0  # about what the last round's collapses cost, as a distance in world units
        self._knows_tangles = False
        self._last_clean: Surface | None = self._surface if traits.is_manifold else None  # until each is tested

    @property
    def num_faces(self) -> int:
        return self._surface.faces.size

    def mesh(self) -> TriangleMesh:
        return to_mesh(self._surface, self._scale)

    @property
    def wedges(self) -> wp.array | None:
        return self._surface.wedges

    @property
    def unchecked_shrinking(self) -> float:
        """By what factor the faces have become fewer since they were last known not to cross."""
        return 1.0 if self._last_clean is None else self._last_clean.faces.size / self.num_faces

    def check(self) -> bool:
        """Looks for crossings in the whole surface. If it has any, this goes back to when it had none and gives False.

        Few collapses make a crossing while faces are small against the walls, and one look at the result costs far
        less than a test of each collapse. So those tests start only when a look has failed.
        """
        if self._last_clean is None or self._last_clean is self._surface:
            return True
        mesh, copies = self.mesh(), zeros(1, wp.int32, self._device)
        launch(_find_copies, mesh.num_vertices, self._device, first_at_position(mesh.vertices), copies)
        if crossing_faces(mesh, gap=self._surface.gap / self._scale) is None and not read(copies)[0]:
            self._last_clean = self._surface
            return True
        self._surface, self._last_clean = self._last_clean, None
        self.forget_failures()
        return False

    def test_each_collapse(self) -> None:
        """From now on. The surface must have passed `check`."""
        self._last_clean = None

    def forget_failures(self) -> None:
        """An option may pass later, under other limits or once what was in its way has moved."""
        launch(_forget_failures, self._surface.points.size, self._device, self._surface)

    def as_reference(self, reach: float) -> Reference:
        """The surface as it is now, from which drift is then counted."""
        surface = make(Surface, points=self._surface.points, faces=self._surface.faces)
        self._surface.drift.zero_()
        return Reference(surface, fit_tree(surface, make(Collapses), self._center), reach * self._scale)

    def run_round(self, limits: Limits, fewest_faces: int) -> bool:
        """False if no vertex seems to have an option left.

        `fewest_faces` only cuts the round short, so every budget is met on the way to a smaller one.
        """
        surface, collapses = self._surface, self._blank_collapses()
        most_error = min((limits.most_error * self._scale) ** 2, 1.0)
        rules = make(
            Rules,
            least_cosine=limits.least_cosine,
            least_width=limits.least_width,
            most_error=most_error,
            pins_all=limits.pins_all,
            keeps_topology=self._is_manifold,
            keeps_edges=limits.keeps_edges,
        )
        costs = price(surface, rules)
        share = _EARLY_SHARE if self.num_faces > _MANY_FACES else self._share
        most_cost = min(float(costs[int(share * len(costs))]), 1e30)
        self.error = math.sqrt(most_cost) / self._scale
        propose(surface, rules, most_cost, collapses)
        select(surface, collapses)

        threads = at_most(collapses.counts, collapses.winners.size)
        examine_winners(surface, rules, most_cost, collapses, threads)
        if limits.most_drift is not None:
            refuse_drift(surface, collapses, threads, limits.most_drift * self._scale)
        if limits.reference is not None:
            limits.reference.probe(surface, collapses, threads)
        tests_crossings = self._is_manifold and self._last_clean is None
        if tests_crossings or limits.reference is not None:
            tree = fit_tree(surface, collapses, self._center)
            if tests_crossings:
                refuse_collisions(surface, collapses, tree, threads)
            if limits.reference is not None:
                limits.reference.refuse_strays(surface, collapses, tree)

        winners, accepted, lost = settle(surface, collapses, threads)
        if lost and accepted > (wanted := math.ceil((self.num_faces - fewest_faces) * accepted / lost)):
            _, accepted, lost = keep_cheapest(surface, collapses, winners, wanted)
        if lost == self.num_faces:
            return False
        if accepted:
            self._surface = rebuild(surface, collapses, winners, accepted, lost)
        if tests_crossings and 4 * accepted < 3 * winners and not self._knows_tangles:
            self._find_tangles()
        return winners > 0 or costs[0] < math.inf

    def _blank_collapses(self) -> Collapses:
        count, device = self._surface.points.size, self._device
        return make(
            Collapses,
            winners=empty(count // 2, wp.int32, device),
            counts=zeros(3, wp.int32, device),
            partners=empty(count, wp.int32, device),
            targets=empty(count, wp.vec3d, device),
            movers=empty(count, wp.int32, device),
            refused=zeros(count, wp.int32, device),
            drift=empty(count, wp.float32, device) if self._with_drift else None,
        )

    def _find_tangles(self) -> None:
        """Where the input crosses itself every collapse is refused, so faces there are let cross each other.

        Most inputs have no such place, so the search waits until many collapses fail, when the mesh is smaller.
        """
        self._knows_tangles = True
        if (crossing := crossing_faces(self.mesh())) is not None:
            launch(_mark_tangles, self.num_faces, self._device, crossing, self._surface)
            self.forget_failures()
