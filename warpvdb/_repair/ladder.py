"""The ladder of repairs. Each rung changes more than the one before, and is taken only if that one's result fails.

The exact rungs take a batch. A mesh that is too tangled for them leaves it, and climbs on alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple, cast

import numpy as np
import warp as wp

from warpvdb._errors import LimitError
from warpvdb._limits import CUTS_ALWAYS_ALLOWED, MAX_CUTS_PER_FACE
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._mesh.welding import welded as welded_mesh
from warpvdb._repair.agreement import disagreement
from warpvdb._repair.batches import by_mesh, faces_in_each, from_meshes, of_meshes, to_meshes, together
from warpvdb._repair.chambers import filling_for
from warpvdb._repair.cutting.outlines import NONZERO
from warpvdb._repair.enclosure import enclose
from warpvdb._repair.faults import TooTangled
from warpvdb._repair.intact import Welded, faces_of, split_off_tangles, weld
from warpvdb._repair.manifold import as_manifold, manifold_of_meshes
from warpvdb._repair.provenance import name_nearest, tally
from warpvdb._repair.resolving import Examined, Resolved, Rule, examine, resolve, tidied
from warpvdb._repair.sheets import left_outside, single_faces, thickened
from warpvdb._repair.shells import find_shells
from warpvdb._repair.summary import Work
from warpvdb._repair.surface import FILLING, GIVEN, Space, Surface, changed
from warpvdb._runtime.memory import scratch, zeros
from warpvdb._runtime.pool import keeping_memory
from warpvdb._solid.build import build_solid
from warpvdb._solid.lattice import Lattice, Spacing
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.solid import MendedSolid, Solid

# Shares of the solid on which the exact surface and the voxels may disagree.
_WORTH_FILLING = 0.03  # less lies in crevices and pockets, and P8 allows more between two lattices
_MOST_DISAGREEMENT = 0.08
_FLAT = 1e-6  # a shell's volume over its area, in longest sides, below which only rounding parts its two sides
_SMALL_ARRAY = 2**19  # bytes. On a GPU, to allocate each of these by itself would take as long as its kernel


class Order(NamedTuple):
    """One mesh to repair. Lengths are in world units."""

    mesh: TriangleMesh
    thickness: float  # of sheets
    reach: float | None = None  # no face is left farther outside. A mesh that has one must be alone in its batch


class Repaired(NamedTuple):
    mesh: TriangleMesh
    origins: wp.array  # for each face, as in `Surface`
    work: Work


def most_cuts_for(faces: int) -> int:
    return CUTS_ALWAYS_ALLOWED + MAX_CUTS_PER_FACE * faces


def repair(orders: Sequence[Order], options: SolidOptions) -> list[Repaired]:
    """The meshes are on one device and have one number type. There is only one unless the options take batches."""
    # The back of a sheet is twice its thickness off at a sharp bend.
    rooms = [order.mesh.bounds + np.array([[-2], [2]]) * order.thickness for order in orders]
    ladder = _Ladder(orders, options, Space.around([order.mesh for order in orders], np.array(rooms)))
    device = ladder.space.device
    try:
        with keeping_memory(device), scratch(device, _SMALL_ARRAY if device.is_cuda else 0):
            surface, done = ladder.exact()
        made = ladder.results(surface, done)
        groups = [[number for number in range(len(orders)) if number not in made]]
    except TooTangled as tangled:
        if len(orders) == 1:
            return [_climbed(ladder)]
        # The others start again in halves, so that many such meshes cannot make one batch start again and again.
        made = {}
        others = np.flatnonzero(~tangled.meshes).tolist()
        groups = [*np.flatnonzero(tangled.meshes)[:, None].tolist(), others[::2], others[1::2]]
    except LimitError:  # fewer may fit the memory
        if len(orders) == 1:
            raise
        made = {}
        groups = [list(range(begin, len(orders), 2)) for begin in range(2)]
    for numbers in filter(len, groups):
        made |= zip(numbers, repair([orders[number] for number in numbers], options), strict=True)
    return [made[number] for number in range(len(orders))]


def _climbed(failed: "_Ladder") -> Repaired:
    """For one mesh. If float32 cannot hold it once it is sound, it goes to float64."""
    ladder = replace(failed, space=failed.space.widened() if failed.space.is_coarse else failed.space)
    if failed.space.is_coarse:
        ladder.works[0].widened = 1
        try:
            return ladder.results(*ladder.exact())[0]
        except TooTangled:
            ladder = replace(ladder)
            ladder.works[0].widened = 1
    ladder.works[0].resampled = 1
    return ladder.results(ladder.through_voxels(), np.ones(1, bool))[0]


def sound_shells(mesh: TriangleMesh) -> int:
    """How many shells of a sound mesh are not buried. It is 0 for a mesh that is not sound."""
    space = Space.around([mesh])
    welded = weld(from_meshes([mesh], space))
    if not welded.is_intact[0]:
        return 0
    rule = Rule(NONZERO, np.array([most_cuts_for(mesh.num_faces)]))
    try:
        examined = examine(faces_of(welded, intact=True), space, rule.most_cuts)
    except TooTangled:
        return 0
    if not _is_sound(examined)[0]:
        return 0
    surface, fans = as_manifold(_without_buried_shells(examined, welded.is_intact, space, rule).surface)
    return len(find_shells(surface, fans.twins).volume)


def _without_buried_shells(examined: Examined, sound: np.ndarray, space: Space, rule: Rule) -> Resolved:
    """Shells that do not cross need no voxels: as they are written, their winding number says what is solid."""
    shells = find_shells(examined.surface, examined.fans.twins)
    is_plain = (shells.in_each_mesh() == 1) & (shells.in_each_mesh(shells.volume > 0) == 1)
    plain = of_meshes(examined.surface, sound & is_plain)
    if not (sound & ~is_plain).any():
        return Resolved(plain, np.zeros(space.meshes, int))
    surface, fans = manifold_of_meshes(examined.surface, examined.fans, sound & ~is_plain)
    untouched = changed(surface, touched=zeros(surface.points.size, wp.int32, space.device))
    resolved = resolve(untouched, fans, space, rule)
    return resolved._replace(surface=together(plain, resolved.surface))


def _is_sound(examined: Examined) -> np.ndarray:
    """Folds do not cross, so they are no reason to change a mesh, unless they are the rim of a double-sided sheet."""
    crossings, folds, flaws = examined.faults
    sound = (crossings == 0) & (flaws == 0)
    if not folds[sound].any():
        return sound
    shells = find_shells(examined.surface, examined.fans.twins)
    return sound & ((folds == 0) | (shells.in_each_mesh(abs(shells.volume) <= _FLAT * shells.area) == 0))


@dataclass(frozen=True, eq=False)
class _Ladder:
    orders: Sequence[Order]
    options: SolidOptions
    space: Space

    @cached_property
    def works(self) -> list[Work]:
        return [Work() for _ in self.orders]

    def exact(self) -> tuple[Surface, np.ndarray]:
        """The surface, and the meshes that it has. If some are sound, the others are left for a batch of their own."""
        options = self.options
        everyone = np.ones(self.space.meshes, bool)
        if options.sign == "shell":
            slabs = thickened(single_faces(self._welded.surface), self._thicknesses)
            return self._resolved(slabs, self._rule(keeps_voids=not options.fill_cavities)), everyone

        intact = faces_of(self._welded, intact=True)
        is_whole = self._welded.is_intact & (faces_in_each(intact) > 0)
        if is_whole.any():
            examined = examine(of_meshes(intact, is_whole), self.space, self._most_cuts)
            if options.sign != "scene" and not options.close_gaps and (sound := is_whole & _is_sound(examined)).any():
                return self._unburied(examined, sound), sound
            intact = together(examined.surface, of_meshes(intact, ~is_whole))
        return self._mended(intact), everyone

    def _unburied(self, examined: Examined, sound: np.ndarray) -> Surface:
        rule = self._rule(keeps_voids=not self.options.fill_cavities and self.options.sign != "flood")
        surface, voids_filled = _without_buried_shells(examined, sound, self.space, rule)
        self._count(voids_filled=voids_filled)
        return surface

    def _mended(self, intact: Surface) -> Surface:
        """Voxels say which faces are walls and which way they face. Then the walls are closed, and cut."""
        options = self.options
        has_walls = options.sign in ("auto", "scene")
        wall_options = options if has_walls else SolidOptions(fill_cavities=options.sign == "flood")
        solid = cast(MendedSolid, self._solid(wall_options))
        thicknesses = self._thicknesses * has_walls
        enclosure = enclose(self._welded, intact, solid, self.space, self._lattices, wall_options, thicknesses)
        self._count(holes=enclosure.holes, sheet_faces=enclosure.sheet_faces)
        rule = replace(self._rule(keeps_voids=options.keeps_rooms), void_faces=enclosure.void_faces)
        surface = self._resolved(enclosure.surface, rule, examined_before=self._welded.is_intact)

        samples = (solid if has_walls else self._solid(options)).occupancy
        missing, surplus = disagreement(surface, self.space, samples, self._lattices, thicknesses)
        is_lost = has_walls & (faces_in_each(surface) == 0)
        if (leaky := has_walls & ~is_lost & (missing > _WORTH_FILLING)).any():
            surface = self._plugged(surface, leaky, solid, rule)
            missing, surplus = disagreement(surface, self.space, samples, self._lattices, thicknesses)
            is_lost = faces_in_each(surface) == 0
        TooTangled.raise_for(is_lost | (missing + surplus > _MOST_DISAGREEMENT))
        return self._with_lost_faces(surface, rule) if has_walls and self.orders[0].reach else surface

    def _plugged(self, surface: Surface, leaky: np.ndarray, solid: MendedSolid, rule: Rule) -> Surface:
        walls = of_meshes(surface, leaky)
        depths = self._thicknesses / 2
        fillings = [
            filling_for(walls, mesh, self.space, solid, depths[mesh]) for mesh in np.flatnonzero(leaky).tolist()
        ]
        both = together(walls, reduce(together, fillings))
        self._count(plugged=leaky)
        plugged = self._resolved(both, replace(rule, least=1), examined_before=leaky)
        return together(of_meshes(surface, ~leaky), plugged)

    def _with_lost_faces(self, surface: Surface, rule: Rule) -> Surface:
        """For one mesh."""
        (order,) = self.orders
        lost = left_outside(self._welded.surface, surface, self.space, cast(float, order.reach))
        if not lost.faces.size:
            return surface
        self.works[0].sheet_faces += lost.faces.size
        slabs = thickened(lost, self._thicknesses)
        return self._resolved(together(surface, slabs), replace(rule, least=1), examined_before=np.ones(1, bool))

    def through_voxels(self) -> Surface:
        """For one mesh. Shells that are sound by themselves stay, and are united with what voxels give for the rest."""
        sound, tangled = split_off_tangles(self._welded, self.space)
        if sound.faces.size and tangled.faces.size and self.options.sign == "auto":
            rest = self._resampled(to_meshes(tangled, self.space)[0][0])
            try:
                kept = self._unburied(examine(sound, self.space, self._most_cuts), np.ones(1, bool))
                rule = Rule(1, np.array([most_cuts_for(kept.faces.size + rest.faces.size)]))
                return self._resolved(together(kept, rest), rule)
            except TooTangled:
                pass
        return self._resampled(self.orders[0].mesh)

    def _resampled(self, mesh: TriangleMesh) -> Surface:
        from warpvdb._lod.resampling import resampled  # few jobs need it, and parsing its kernels takes time

        made = resampled(mesh, self._lattices[0], self.options, self.orders[0].thickness)
        return from_meshes([made], self.space, FILLING)

    def _resolved(self, closed: Surface, rule: Rule, *, examined_before: np.ndarray | None = None) -> Surface:
        """In a mesh that was `examined_before`, only touched points can be at a fault."""
        closed = tidied(by_mesh(closed))
        if not closed.faces.size:
            return closed
        examined = examine(closed, self.space, rule.most_cuts, examined_before)
        surface, voids_filled = resolve(examined.surface, examined.fans, self.space, rule)
        for work, crossings in zip(self.works, examined.faults.crossings.tolist(), strict=True):
            work.crossings = work.crossings or crossings
        self._count(voids_filled=voids_filled)
        return surface

    def results(self, surface: Surface, done: np.ndarray) -> dict[int, Repaired]:
        """For the meshes that are `done`, by their numbers."""
        meshes = to_meshes(surface, self.space)
        tallies = tally(self._welded.surface, surface)
        results = {}
        for number in np.flatnonzero(done).tolist():
            given = self.orders[number].mesh
            made, origins = meshes[number]
            counts = tallies[number]
            work = self.works[number]
            if counts.areas[FILLING]:
                name_nearest(given, made, origins)
            elif counts.whole == made.num_faces and not (counts.turned or work.crossings):
                same = welded_mesh(given) if self._welded.is_intact[number] else made  # in the input's order
                made = same if same.num_faces == made.num_faces else made
            area_scale = float(self.space.scales[number]) ** 2
            work.given_faces = given.num_faces
            work.whole_faces = counts.whole
            work.turned_faces = counts.turned
            work.area = sum(counts.areas) / area_scale
            work.given_area = counts.areas[GIVEN] / area_scale
            results[number] = Repaired(made, origins, work)
        return results

    def _count(self, **counts: np.ndarray) -> None:
        """Adds to these fields of each mesh's `Work`."""
        for name, numbers in counts.items():
            for work, number in zip(self.works, numbers.tolist(), strict=True):
                setattr(work, name, getattr(work, name) + number)

    def _rule(self, *, keeps_voids: bool) -> Rule:
        return Rule(NONZERO, self._most_cuts, keeps_voids=keeps_voids)

    def _solid(self, options: SolidOptions) -> Solid:
        return build_solid([order.mesh for order in self.orders], self._lattices, options)

    @cached_property
    def _welded(self) -> Welded:
        return weld(from_meshes([order.mesh for order in self.orders], self.space))

    @cached_property
    def _lattices(self) -> list[Lattice]:
        spacing = Spacing.checked(None, None)
        return [spacing.lattice(order.mesh) for order in self.orders]

    @cached_property
    def _most_cuts(self) -> np.ndarray:
        return np.array([most_cuts_for(order.mesh.num_faces) for order in self.orders])

    @cached_property
    def _thicknesses(self) -> np.ndarray:
        """After scaling."""
        return np.array([order.thickness for order in self.orders]) * self.space.scales
