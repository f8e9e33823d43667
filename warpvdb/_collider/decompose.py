"""From sound meshes to convex parts: cut where the measured error is largest, and merge what need not be apart."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._bvh.tree import Space
from warpvdb._collider.cuts import best_planes
from warpvdb._collider.fragments import inner_corners, rows_of, split, whole_surfaces
from warpvdb._collider.hulls import covering_hulls, hull_of
from warpvdb._collider.merging import Merger, merge
from warpvdb._collider.parts import Part
from warpvdb._collider.reach import CLOSE, measure
from warpvdb._collider.samples import view_pieces
from warpvdb._collider.solids import SIDE, Solids
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.memory import empty, joined, scratch, upload, upload_int32
from warpvdb._runtime.pool import keeping_memory

_NEARLY_WORST = 0.7  # a round cuts the parts that have this share of the largest error, or more
_MOSTLY = 0.8
_SPARE_PARTS = 0.5  # cutting goes on this share past `max_parts`, for merging to choose from
_MOST_SPARE_PARTS = 64
_MOST_PASSES = 4  # of cutting and merging
_MOST_MISSES = 4
_SMALL_ARRAY = 2**19  # bytes. On a GPU these share allocations
_MOST_PLANES = 48  # around one piece
_LEAST_ERROR = 1e-5 * SIDE  # cuts cannot do better in float32
_FINAL_FLOOR = 1e-3 * SIDE  # under this, the error is the largest that was seen, and has no bound of its own


class Decomposition(NamedTuple):
    """In the mesh's own coordinates."""

    hulls: list[tuple[np.ndarray, np.ndarray]]  # float64 vertices, and faces
    errors: list[float]


@dataclass
class _Search:
    """One mesh's."""

    parts: list[Part]
    goal: float
    max_parts: int
    best: list[Part] = field(default_factory=list)  # the parts of least error that were few enough

    def to_cut(self) -> list[Part]:
        """It stops at `max_parts` on its way, so that merging has something to beat."""
        count = len(self.parts)
        if count <= self.max_parts and (not self.best or _worst(self.parts) <= 1.05 * _worst(self.best)):
            self.best = list(self.parts)
        spare = min(int(_SPARE_PARTS * self.max_parts), _MOST_SPARE_PARTS) + 2 * (self.max_parts > 1)
        room = self.max_parts - count if count < self.max_parts else self.max_parts + spare - count
        wanting = sorted(filter(self.may_be_cut, self.parts), key=lambda part: -part.error)
        if 4 * len(wanting) > room:  # else there are parts enough for all of them
            wanting = [part for part in wanting if part.error >= _NEARLY_WORST * wanting[0].error]
        return wanting[:room]

    def take(self, merger: Merger) -> bool:
        """Keeps its parts if they are the best so far. Tells whether they leave room for cuts that would help."""
        self.parts = merger.parts
        if len(self.parts) > self.max_parts or _worst(self.parts) > merger.ceiling:
            self.parts = []
            return False
        self.best = list(self.parts)
        return len(self.parts) < self.max_parts and self.may_be_cut(max(self.parts, key=lambda part: part.error))

    def is_hopeless(self) -> bool:
        """Whether the parts over the goal, which need a cut each, are far more than merging has left room for."""
        return sum(part.error > self.goal for part in self.parts) > 2 * (self.max_parts - len(self.parts))

    def may_be_cut(self, part: Part) -> bool:
        has_surface = part.span[1] > part.span[0]
        return part.error > self.goal and has_surface and part.misses < _MOST_MISSES and len(part.cell) < _MOST_PLANES


def _worst(parts: Sequence[Part]) -> float:
    return max(part.error for part in parts)


def decompose(
    meshes: Sequence[TriangleMesh],
    goals: Sequence[float],
    max_parts: int,
    max_vertices: int,
    *,
    must_meet: bool = False,
) -> list[Decomposition]:
    """Each mesh is cut until its error is within its goal, or it has `max_parts`. It gets what it would get alone.

    With `must_meet`, a miss is of no use however near, so a search that cannot meet its goal ends early.
    """
    device = meshes[0].device
    with keeping_memory(device), scratch(device, _SMALL_ARRAY if device.is_cuda else 0):
        return _decomposed(Solids(meshes), goals, max_parts, max_vertices, must_meet)


def _decomposed(
    solids: Solids, goals: Sequence[float], max_parts: int, max_vertices: int, must_meet: bool
) -> list[Decomposition]:
    goals = [max(goal * fit.space.scale, _LEAST_ERROR) for goal, fit in zip(goals, solids.fits, strict=True)]
    fragments, spans = whole_surfaces(solids)
    whole = split(fragments, spans, empty(0, wp.vec4, solids.device), len(spans))
    roots = [Part(k, hull, span=spans[k]) for k, hull in enumerate(covering_hulls(whole.points[::2], max_vertices))]
    measure(solids, roots, goals)
    searches = [_Search([root], goal, max_parts) for root, goal in zip(roots, goals, strict=True)]
    busy = searches
    for _ in range(_MOST_PASSES):
        while chosen := [part for search in busy for part in search.to_cut()]:
            fragments, halves = _cut(solids, fragments, searches, chosen, max_vertices)
            measure(solids, halves, goals)
        mergers = [Merger(each.parts, each.goal, max_parts, max(_worst(each.best), each.goal)) for each in busy]
        merge(solids, mergers, goals, max_vertices)
        busy = [search for search, merger in zip(busy, mergers, strict=True) if search.take(merger)]
        busy = [search for search in busy if not (must_meet and search.is_hopeless())]
    results = [search.best for search in searches]
    floors = [_final_floor(search) for search in searches]
    unsure = [
        part for each in searches for part in each.best if part.error > each.goal or floors[part.mesh] < each.goal
    ]
    measure(solids, unsure, floors, CLOSE)
    return [_in_world(parts, fit.space) for parts, fit in zip(results, solids.fits, strict=True)]


def _planes_for(solids: Solids, fragments: wp.array, parts: list[Part]) -> tuple[list[Part], wp.array]:
    """The parts in a new order, and a plane for each. One that is too round for its few faces is simply halved."""
    device = solids.device
    is_round = {part: part.hull.growth > _MOSTLY * part.error and not part.misses for part in parts}
    concave = [part for part in parts if not is_round[part]]
    rounded = [part for part in parts if is_round[part]]
    planes = empty(0, wp.vec4, device)
    if concave:
        seeds = upload_int32(np.array([len(part.cell) * _MOST_MISSES + part.misses for part in concave]), device)
        planes = best_planes(view_pieces(solids, fragments, concave), seeds)
    if rounded:
        planes = joined(
            planes, upload(np.array([part.hull.halving_plane() for part in rounded], np.float32), wp.vec4, device)
        )
    return concave + rounded, planes


def _cut(
    solids: Solids, fragments: wp.array, searches: Sequence[_Search], chosen: list[Part], max_vertices: int
) -> tuple[wp.array, list[Part]]:
    """Puts halves in the place of the chosen parts. Gives the new fragments, and those halves."""
    chosen, planes = _planes_for(solids, fragments, chosen)
    gone = set(chosen)
    waiting = [part for each in searches for part in each.parts if part not in gone and each.may_be_cut(part)]
    halves = split(fragments, [part.span for part in chosen + waiting], planes, len(chosen))
    for part, span in zip(waiting, halves.spans[2 * len(chosen) :: 2], strict=True):
        part.span = span

    cells = [
        np.vstack([part.cell, side * plane])
        for part, plane in zip(chosen, rows_of(planes), strict=True)
        for side in (1, -1)
    ]
    corners = inner_corners(solids, [part.mesh for part in chosen for _ in range(2)], cells)
    points = [np.concatenate(each) for each in zip(halves.points, corners, strict=True)]
    kept: list[int] = []
    for number, part in enumerate(chosen):
        sides = (2 * number, 2 * number + 1)
        if not all(len(points[side]) for side in sides):
            part.span = (halves.spans[sides[0]][0], halves.spans[sides[1]][1])
            part.misses += 1
            continue
        searches[part.mesh].parts.remove(part)
        kept += sides
    made = []
    for side, hull in zip(kept, covering_hulls([points[side] for side in kept], max_vertices), strict=True):
        made.append(Part(chosen[side // 2].mesh, hull, cell=cells[side], span=halves.spans[side]))
        searches[made[-1].mesh].parts.append(made[-1])
    return halves.fragments, made


def _final_floor(search: _Search) -> float:
    """So far, an error within the goal was only known to be within it, and a larger one was known roughly."""
    worst = _worst(search.best)
    floor = max((1 + CLOSE) * worst, _FINAL_FLOOR)
    return floor if worst > search.goal else min(floor, search.goal)


def _in_world(parts: Sequence[Part], space: Space) -> Decomposition:
    hulls = [(part.hull.vertices / space.scale + np.array(space.center), part.hull.faces) for part in parts]
    return Decomposition(hulls, [part.error / space.scale for part in parts])


def errors_of(mesh: TriangleMesh, parts: Sequence[np.ndarray]) -> list[float]:
    """How far the hull of each set of vertices reaches from the mesh's solid."""
    solids = Solids([mesh])
    space = solids.fits[0].space
    wrapped = [Part(0, hull_of((vertices - np.array(space.center)) * space.scale)) for vertices in parts]
    measure(solids, wrapped, [_FINAL_FLOOR], CLOSE)
    return [part.error / space.scale for part in wrapped]
