"""One round of collapses, and what is kept from one round to the next."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._bvh.joining import Joined
from warpvdb._bvh.self_intersections import crossing_faces
from warpvdb._mesh.parts import first_at_position
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.atomics import add_int32, or_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import at_most, empty, read, reinterpreted, scratch, upload, zeros
from warpvdb._runtime.structs import make, numpy_dtype
from warpvdb._surface.pieces import find_pieces
from warpvdb._surface.simplify.collisions import refuse_collisions
from warpvdb._surface.simplify.deviation import Reference
from warpvdb._surface.simplify.drift import refuse_drift
from warpvdb._surface.simplify.face_tree import fit_tree
from warpvdb._surface.simplify.intake import Traits, gaps_for, join_scaled, scale_of, to_surface
from warpvdb._surface.simplify.proposals import examine_winners, price, propose
from warpvdb._surface.simplify.rebuild import Counts, keep_cheapest, rebuild, settle
from warpvdb._surface.simplify.rules import Rules
from warpvdb._surface.simplify.selection import select
from warpvdb._surface.simplify.surface import STALE, TANGLED, THOROUGH, Collapses, Surface, mesh_of

wp.set_module_options(FORWARD_ONLY)

# The share of the vertices that propose in a round. More takes fewer rounds but strays from the order of cost, which
# leaves no trace while the faces are many.
_SHARE = 0.4
_EARLY_SHARE = 0.7
_FAR = 1.5  # times the budget
_MANY_FACES = 250_000
_ASSET_SHARE = 0.2  # an artist's mesh has few faces to spare, so the order matters more
_BYTES_PER_VERTEX = 420  # a little more than a round allocates
_LARGEST_SLAB = 2**26


class Limits(NamedTuple):
    """What a round may do. Distances are in world units."""

    least_cosine: float
    least_width: float
    fewest_faces: int = 0
    most_error: float = math.inf
    most_drift: float | None = None
    reference: Reference | None = None
    keeps_edges: bool = True
    pins_all: bool = False
    is_hasty: bool = False


@wp.kernel
def _forget_failures(first: int, surface: Surface, mesh: int) -> None:
    """A thread takes one vertex of a mesh."""
    vertex = surface.vertex_starts[mesh] + first + wp.tid()
    surface.choices[vertex] = STALE
    surface.failed[vertex] = wp.uint64(0)
    surface.flags[vertex] = surface.flags[vertex] & ~THOROUGH


@wp.kernel
def _mark_tangles(first: int, crossing: wp.array[int], surface: Surface) -> None:
    """A thread marks the corners of one face that crosses another."""
    face = first + wp.tid()
    if crossing[face] != 0:
        for k in range(3):
            or_int32(surface.flags, surface.faces[face][k], TANGLED)


@wp.kernel
def _find_copies(first: int, firsts: wp.array[int], found: wp.array[int]) -> None:
    """A thread says whether one vertex lies on an earlier one."""
    if firsts[first + wp.tid()] != first + wp.tid():
        found[0] = 1


@wp.kernel
def _count_roots(first: int, surface: Surface, parents: wp.array[int], counts: wp.array[int]) -> None:
    """A thread counts one vertex if it is the first of its piece."""
    vertex = first + wp.tid()
    if parents[vertex] == vertex:
        add_int32(counts, mesh_of(surface, vertex), 1)


class _State(NamedTuple):
    surface: Surface
    vertices: list[int]  # how many each mesh has
    faces: list[int]


class Simplifier:
    """A batch of meshes, of which each gets what it would get alone.

    A manifold mesh keeps its topology, and gets no new crossings. Any other keeps only its shape.
    Only a batch of one may have seams or a tolerance, or leave the test of each collapse until `check` has failed.
    """

    def __init__(
        self, meshes: Sequence[TriangleMesh], bounds: Sequence[np.ndarray], traits: Traits, *, with_drift: bool = False
    ) -> None:
        """`bounds` are those that the meshes had before any thinning."""
        self._scales = scales = [scale_of(box) for box in bounds]
        joined, order = join_scaled(meshes, scales)
        self._frames = joined.frames
        self._device = joined.device
        self._with_drift = with_drift
        self._share = _ASSET_SHARE if traits.seams else _SHARE
        self._is_manifold = traits.is_manifold
        boxes = np.array(bounds) * np.array(scales)[:, None, None]
        self._gap = float(gaps_for(boxes)[0]) / scales[0]
        surface = to_surface(joined, order, boxes, traits, with_drift)
        self._state = _State(surface, np.diff(joined.vertex_starts).tolist(), np.diff(joined.face_starts).tolist())
        self._last_clean = self._state if traits.is_manifold else None  # until each collapse is tested
        self._may_be_tangled = traits.is_modelled
        self._limits: list[Limits | None] = []  # those that the rules were made from
        self._rules: wp.array | None = None
        self.errors = [0.0] * len(scales)  # about what the last round's collapses cost, as distances in world units

    @property
    def num_faces(self) -> list[int]:
        return self._state.faces

    def meshes(self) -> list[TriangleMesh]:
        surface, vertices, faces = self._state
        starts = [list(accumulate(counts, initial=0)) for counts in (vertices, faces)]
        return Joined(surface.points, surface.faces, starts[0], starts[1], self._frames, surface.narrow).meshes()

    def count_pieces(self) -> list[int]:
        """Each mesh's connected ones. A vertex that no face uses counts too."""
        surface = self._state.surface
        parents, _ = find_pieces(surface.faces, surface.points.size)
        counts = zeros(len(self._scales), wp.int32, self._device)
        launch(_count_roots, surface.points.size, self._device, surface, parents, counts, grain=1 << 16)
        return read(counts)

    @property
    def wedges(self) -> wp.array | None:
        return self._state.surface.wedges

    @property
    def unchecked_shrinking(self) -> float:
        """By what factor the faces have become fewer since they were last known not to cross."""
        return 1.0 if self._last_clean is None else self._last_clean.faces[0] / self.num_faces[0]

    def check(self) -> bool:
        """Looks for crossings in the whole surface. If it has any, this goes back to when it had none and gives False.

        Few collapses make a crossing while faces are small against the walls, and one look at the result costs far
        less than a test of each collapse. So those tests start only when a look has failed.
        """
        if self._last_clean is None or self._last_clean is self._state:
            return True
        (mesh,) = self.meshes()
        copies = zeros(1, wp.int32, self._device)
        launch(_find_copies, mesh.num_vertices, self._device, first_at_position(mesh.vertices), copies)
        if crossing_faces(mesh, gap=self._gap) is None and not read(copies)[0]:
            self._last_clean = self._state
            return True
        self._state = self._last_clean
        self._last_clean = None
        self.forget_failures(0)
        return False

    def test_each_collapse(self) -> None:
        """From now on. The surface must have passed `check`."""
        self._last_clean = None

    def forget_failures(self, mesh: int) -> None:
        """An option may pass later, under other limits or once what was in its way has moved."""
        launch(_forget_failures, self._state.vertices[mesh], self._device, self._state.surface, mesh)

    def as_reference(self, reach: float) -> Reference:
        """The surface as it is now, from which drift is then counted."""
        now = self._state.surface
        surface = make(Surface, members=now.members, face_starts=now.face_starts, points=now.points, faces=now.faces)
        now.drift.zero_()
        return Reference(surface, fit_tree(surface, make(Collapses)), reach * self._scales[0])

    def run_round(self, limits: list[Limits | None]) -> list[bool]:
        """A mesh with no limits rests. For each other, gives False if no vertex seems to have an option left."""
        # On a GPU, a small round's many allocations would take longer than its kernels.
        slab = _BYTES_PER_VERTEX * self._state.surface.points.size + 2**14 * len(limits)
        with scratch(self._device, slab if self._device.is_cuda and slab < _LARGEST_SLAB else 0, slab):
            return self._round(limits)

    def _round(self, limits: list[Limits | None]) -> list[bool]:
        surface, vertices, faces = self._state
        rules = self._rules_for(limits)
        samples = price(surface, rules, vertices)
        most_costs = [-1.0 if own is None else self._most_cost(i, own, samples[i]) for i, own in enumerate(limits)]
        collapses = self._blank_collapses()
        counts = self._choose(
            rules, upload(np.array(most_costs, np.float32), wp.float32, self._device), collapses, limits[0]
        )

        # A budget only cuts a round short, so every budget is met on the way to a smaller one.
        wanted = [_needed(*each) for each in zip(counts, faces, limits, strict=True)]
        if any(count.accepted > most for count, most in zip(counts, wanted, strict=True)):
            counts = keep_cheapest(surface, collapses, wanted)
        total = Counts(*map(sum, zip(*counts, strict=True)))
        if total.lost == sum(faces):
            return [False] * len(limits)
        if total.accepted:
            self._state = _State(
                rebuild(surface, collapses, total),
                [before - count.accepted for before, count in zip(vertices, counts, strict=True)],
                [before - count.lost for before, count in zip(faces, counts, strict=True)],
            )
        if self._tests_each and self._may_be_tangled and 4 * total.accepted < 3 * total.won:
            self._find_tangles()
        return [count.won > 0 or costs.min() < math.inf for count, costs in zip(counts, samples, strict=True)]

    @property
    def _tests_each(self) -> bool:
        return self._is_manifold and self._last_clean is None

    def _rules_for(self, limits: list[Limits | None]) -> wp.array:
        if limits != self._limits:
            rows = np.zeros(len(limits), numpy_dtype(Rules))
            for mesh, own in enumerate(limits):
                if own is not None:
                    most_error = min((own.most_error * self._scales[mesh]) ** 2, 1.0)
                    flags = own.pins_all, self._is_manifold, own.keeps_edges, own.is_hasty
                    rows[mesh] = (own.least_cosine, own.least_width, most_error, *flags)
            self._limits = list(limits)
            self._rules = reinterpreted(upload(rows.view(np.uint8), wp.uint8, self._device), Rules)
        return self._rules

    def _most_cost(self, mesh: int, limits: Limits, costs: np.ndarray) -> float:
        is_far = limits.is_hasty and self.num_faces[mesh] > _FAR * limits.fewest_faces
        share = _EARLY_SHARE if is_far or self.num_faces[mesh] > _MANY_FACES else self._share
        rank = int(share * len(costs))
        most = min(float(np.partition(costs, rank)[rank]), 1e30)
        self.errors[mesh] = math.sqrt(most) / self._scales[mesh]
        return most

    def _choose(
        self, rules: wp.array, most_costs: wp.array, collapses: Collapses, limits: Limits | None
    ) -> list[Counts]:
        """Fills in the collapses, and refuses those that may not be. `limits` are those of the first mesh."""
        surface = self._state.surface
        reference = limits and limits.reference
        propose(surface, rules, most_costs, collapses)
        select(surface, collapses)
        threads = at_most(collapses.counts, collapses.winners.size)
        examine_winners(surface, rules, most_costs, collapses, threads)
        if limits and limits.most_drift is not None:
            refuse_drift(surface, collapses, threads, limits.most_drift * self._scales[0])
        if reference:
            reference.probe(surface, collapses, threads)
        if self._tests_each or reference:
            tree = fit_tree(surface, collapses)
            if self._tests_each:
                refuse_collisions(surface, collapses, tree)
            if reference:
                reference.refuse_strays(surface, collapses, tree)
        return settle(surface, rules, collapses, threads)

    def _blank_collapses(self) -> Collapses:
        count = self._state.surface.points.size
        device = self._device
        return make(
            Collapses,
            winners=empty(count // 2, wp.int32, device),
            counts=zeros(1 + 3 * len(self._scales), wp.int32, device),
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
        self._may_be_tangled = False
        if (crossing := crossing_faces(self.meshes()[0])) is not None:
            launch(_mark_tangles, crossing.size, self._device, crossing, self._state.surface)
            self.forget_failures(0)


def _needed(counts: Counts, faces: int, limits: Limits | None) -> int:
    """About how many of a round's collapses bring a mesh to its budget."""
    if limits is None or not counts.lost:
        return counts.accepted
    return min(math.ceil((faces - limits.fewest_faces) * counts.accepted / counts.lost), counts.accepted)
