"""The ladder of repairs. Each rung changes more than the one before, and is taken only if that one's result fails."""

from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
import warp as wp

from warpvdb._limits import CUTS_ALWAYS_ALLOWED, MAX_CUTS_PER_FACE
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._mesh.welding import welded as welded_mesh
from warpvdb._repair.agreement import disagreement
from warpvdb._repair.chambers import filling_for
from warpvdb._repair.cutting.outlines import NONZERO
from warpvdb._repair.enclosure import enclose
from warpvdb._repair.faults import TooTangled
from warpvdb._repair.intact import Welded, faces_of, split_off_tangles, weld
from warpvdb._repair.manifold import as_manifold
from warpvdb._repair.provenance import name_nearest, tally
from warpvdb._repair.resolving import Examined, Resolved, Rule, examine, resolve, tidied
from warpvdb._repair.sheets import left_outside, single_faces, thickened
from warpvdb._repair.shells import find_shells
from warpvdb._repair.summary import Work
from warpvdb._repair.surface import FILLING, GIVEN, Space, Surface, changed, from_mesh, to_mesh, together
from warpvdb._runtime.memory import zeros
from warpvdb._solid.build import build_solid
from warpvdb._solid.lattice import Lattice, Spacing
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.solid import MendedSolid

# Shares of the solid on which the exact surface and the voxels may disagree.
_WORTH_FILLING = 0.03  # less lies in crevices and pockets, and P8 allows more between two lattices
_MOST_DISAGREEMENT = 0.08
_FLAT = 1e-6  # a shell's volume over its area, in longest sides, below which only rounding parts its two sides


class Repaired(NamedTuple):
    mesh: TriangleMesh
    origins: wp.array  # for each face, as in `Surface`
    work: Work


def most_cuts_for(faces: int) -> int:
    return CUTS_ALWAYS_ALLOWED + MAX_CUTS_PER_FACE * faces


def repair(mesh: TriangleMesh, options: SolidOptions, thickness: float, reach: float | None = None) -> Repaired:
    """Sheets get `thickness`. No face is left farther outside than `reach`, if it is given. Both are in world units."""
    lattice = Spacing.checked(None, None).lattice(mesh)
    room = mesh.bounds + np.array([[-2], [2]]) * thickness  # the back of a sheet is that far off at a sharp bend
    space = Space.around(room, narrow=mesh.vertices.dtype is wp.float32)
    ladder = _Ladder(mesh, space, lattice, weld(from_mesh(mesh, space)), options, thickness, reach, Work())
    ladder, surface = _climbed(ladder)

    space = ladder.space
    made = to_mesh(surface, space)
    counts = tally(mesh, made, surface.origins, space.scale)
    if counts.areas[FILLING]:
        name_nearest(mesh, made, surface.origins)
    elif counts.whole == made.num_faces and not counts.turned and not ladder.work.crossings:
        same = welded_mesh(mesh)  # its vertices are in the input's order
        made = same if ladder.welded.is_intact and same.num_faces == made.num_faces else made
    work = replace(
        ladder.work,
        given_faces=mesh.num_faces,
        whole_faces=counts.whole,
        turned_faces=counts.turned,
        area=sum(counts.areas) / space.scale**2,
        given_area=counts.areas[GIVEN] / space.scale**2,
    )
    return Repaired(made, surface.origins, work)


def _climbed(ladder: "_Ladder") -> tuple["_Ladder", Surface]:
    """The surface, and the ladder that gave it. A mesh that float32 cannot hold once it is sound goes to float64."""
    try:
        return ladder, ladder.exact()
    except TooTangled:
        pass
    if ladder.space.is_coarse:
        space = ladder.space.widened()
        return _climbed(replace(ladder, space=space, welded=weld(from_mesh(ladder.mesh, space)), work=Work(widened=1)))
    ladder = replace(ladder, work=Work(resampled=1, widened=ladder.work.widened))
    return ladder, ladder.through_voxels()


def sound_shells(mesh: TriangleMesh) -> int:
    """How many shells of a sound mesh are not buried. It is 0 for a mesh that is not sound."""
    space = Space.around(mesh.bounds, narrow=mesh.vertices.dtype is wp.float32)
    welded = weld(from_mesh(mesh, space))
    if not welded.is_intact:
        return 0
    rule = Rule(NONZERO, most_cuts_for(mesh.num_faces))
    try:
        examined = examine(faces_of(welded, intact=True), space, rule.most_cuts)
    except TooTangled:
        return 0
    if not _is_sound(examined):
        return 0
    surface, fans = as_manifold(_without_buried_shells(examined, space, rule).surface)
    return len(find_shells(surface, fans.twins).volume)


def _without_buried_shells(sound: Examined, space: Space, rule: Rule) -> Resolved:
    """Shells that do not cross need no voxels: as they are written, their winding number says what is solid."""
    volumes = find_shells(sound.surface, sound.fans.twins).volume
    if len(volumes) == 1 and volumes[0] > 0:
        return Resolved(sound.surface, 0)
    untouched = changed(sound.surface, touched=zeros(sound.surface.points.size, wp.int32, sound.surface.points.device))
    return resolve(sound._replace(surface=untouched), space, rule)


def _is_sound(examined: Examined) -> bool:
    """Folds do not cross, so they are no reason to change a mesh, unless they are the rim of a double-sided sheet."""
    crossings, folds, flaws = examined.faults
    if crossings or flaws or not folds:
        return not crossings and not flaws
    shells = find_shells(examined.surface, examined.fans.twins)
    return bool((abs(shells.volume) > _FLAT * shells.area).all())


@dataclass(frozen=True)
class _Ladder:
    mesh: TriangleMesh
    space: Space
    lattice: Lattice
    welded: Welded
    options: SolidOptions
    thickness: float
    reach: float | None
    work: Work

    def exact(self) -> Surface:
        options = self.options
        if options.sign == "shell":
            slabs = thickened(single_faces(self.welded.surface), self._thickness)
            return self._resolved(slabs, self._rule(keeps_voids=not options.fill_cavities))

        intact = faces_of(self.welded, intact=True)
        if self.welded.is_intact and intact.faces.size:
            examined = examine(intact, self.space, self._most_cuts)
            intact = examined.surface
            if options.sign != "scene" and not options.close_gaps and _is_sound(examined):
                return self._unburied(examined)
        return self._mended(intact)

    def _unburied(self, sound: Examined) -> Surface:
        rule = self._rule(keeps_voids=not self.options.fill_cavities and self.options.sign != "flood")
        surface, self.work.voids_filled = _without_buried_shells(sound, self.space, rule)
        return surface

    def _mended(self, intact: Surface) -> Surface:
        """Voxels say which faces are walls and which way they face. Then the walls are closed, and cut."""
        options = self.options
        has_walls = options.sign in ("auto", "scene")
        wall_options = options if has_walls else SolidOptions(fill_cavities=options.sign == "flood")
        solid = cast(MendedSolid, build_solid([self.mesh], [self.lattice], wall_options))
        thickness = self._thickness if has_walls else 0.0
        enclosure = enclose(self.welded, intact, solid, self.space, self.lattice, wall_options, thickness)
        self.work.holes = enclosure.holes
        self.work.sheet_faces = enclosure.sheet_faces
        rule = replace(self._rule(keeps_voids=options.keeps_rooms), void_faces=enclosure.void_faces)
        surface = self._resolved(enclosure.surface, rule, examined_before=self.welded.is_intact)

        samples = (solid if has_walls else build_solid([self.mesh], [self.lattice], options)).occupancy
        found = disagreement(surface, self.space, samples, self.lattice, thickness)
        if found.missing > _WORTH_FILLING and has_walls and surface.faces.size:
            filling = filling_for(surface, self.space, solid, thickness / 2)
            surface = self._resolved(together(surface, filling), replace(rule, least=1), examined_before=True)
            found = disagreement(surface, self.space, samples, self.lattice, thickness)
            self.work.plugged = 1
        if sum(found) > _MOST_DISAGREEMENT or (has_walls and not surface.faces.size):
            raise TooTangled
        return self._with_lost_faces(surface, rule) if has_walls and self.reach else surface

    def _with_lost_faces(self, surface: Surface, rule: Rule) -> Surface:
        lost = left_outside(self.welded.surface, surface, self.space, cast(float, self.reach))
        if not lost.faces.size:
            return surface
        self.work.sheet_faces += lost.faces.size
        slabs = thickened(lost, self._thickness)
        return self._resolved(together(surface, slabs), replace(rule, least=1), examined_before=True)

    def through_voxels(self) -> Surface:
        """Shells that are sound by themselves stay, and are united with a surface that voxels give for the rest."""
        sound, tangled = split_off_tangles(self.welded, self.space)
        if sound.faces.size and tangled.faces.size and self.options.sign == "auto":
            rest = self._resampled(to_mesh(tangled, self.space))
            try:
                kept = self._unburied(examine(sound, self.space, self._most_cuts))
                rule = Rule(1, most_cuts_for(kept.faces.size + rest.faces.size))
                return self._resolved(together(kept, rest), rule)
            except TooTangled:
                pass
        return self._resampled(self.mesh)

    def _resampled(self, mesh: TriangleMesh) -> Surface:
        from warpvdb._lod.resampling import resampled  # few jobs need it, and parsing its kernels takes time

        return from_mesh(resampled(mesh, self.lattice, self.options, self.thickness), self.space, FILLING)

    def _resolved(self, closed: Surface, rule: Rule, *, examined_before: bool = False) -> Surface:
        """If it was `examined_before`, only its touched points can be at a fault."""
        closed = tidied(closed, self.space)
        if not closed.faces.size:
            return closed
        examined = examine(closed, self.space, rule.most_cuts, everywhere=not examined_before)
        surface, voids_filled = resolve(examined, self.space, rule)
        self.work.crossings = self.work.crossings or examined.faults.crossings
        self.work.voids_filled += voids_filled
        return surface

    def _rule(self, *, keeps_voids: bool) -> Rule:
        return Rule(NONZERO, self._most_cuts, keeps_voids=keeps_voids)

    @property
    def _most_cuts(self) -> int:
        return most_cuts_for(self.mesh.num_faces)

    @property
    def _thickness(self) -> float:
        return self.thickness * self.space.scale
