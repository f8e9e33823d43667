"""What gives way for a face budget, in this order: specks, the topology of an open mesh, small pieces, and holes."""

from dataclasses import dataclass, field

import numpy as np
import warp as wp

from warpvdb._bvh.nearest_faces import nearest_faces
from warpvdb._bvh.self_intersections import crossing_faces
from warpvdb._errors import LimitError
from warpvdb._mesh.specks import Pieces, find_pieces
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._mesh.welding import welded
from warpvdb._runtime.memory import gathered, upload
from warpvdb._surface.simplify.intake import Traits
from warpvdb._surface.simplify.stages import Simplified, simplify

# A speck has collapsed as far as it can, has less area than a few faces of the result, and is not much longer than the
# error that the rest has.
_MOST_FACES_OF_SPECK = 16
_SPECK_FACES = 2
_SPECK_ERRORS = 32
_WORTH_DROPPING = 0.05  # of the budget; specks that take less stay
_SHARE_FOR_FEWEST = 0.5  # of the budget, for the fewest faces that the kept pieces can have. The rest gives them shape
_MOST_AREA_DROPPED = 0.25  # of a sound mesh; beyond that, closing its gaps keeps more of its look
_FEWEST_CLOSED_FACES = 4


@dataclass
class Budget:
    """One welded mesh on its way to `max_faces`."""

    mesh: TriangleMesh
    traits: Traits
    max_faces: int
    dropped: int = 0  # pieces
    changes: list[str] = field(default_factory=list)

    def meet(self, small: Simplified) -> Simplified:
        """`small` is what the collapses alone made of the mesh."""
        if self.traits.lock_boundary and not self.traits.is_closed:
            self._require(small.mesh.num_faces, "with its boundaries locked")
            return small
        while True:
            if small.mesh.num_faces <= self.max_faces:
                if not self._drop_specks(small):
                    return small
            elif self.traits.is_manifold and not self._is_sound():
                self.traits = self.traits._replace(is_manifold=False)
                self.changes.append("small holes and narrow parts were let close up")
            elif not self._keep_what_fits(small, _MOST_AREA_DROPPED if self.traits.is_manifold else 1.0):
                return self._with_holes_closed() if self.traits.is_manifold else self._forced()
            small = simplify(self.mesh, self.max_faces, None, self.traits)

    @property
    def notes(self) -> list[str]:
        dropped = "the smallest piece was" if self.dropped == 1 else f"the {self.dropped:,} smallest pieces were"
        changes = [f"{dropped} dropped"] * bool(self.dropped) + self.changes
        return [f"To meet max_faces={self.max_faces:,}, {', and '.join(changes)}."] if changes else []

    def _require(self, fewest: int, condition: str) -> None:
        if fewest > self.max_faces:
            raise LimitError(
                f"max_faces={self.max_faces:,} is too few: {condition}, this surface goes down to {fewest:,}. "
                f"Use max_faces={fewest} for that"
            )

    def _is_sound(self) -> bool:
        return self.traits.is_closed and crossing_faces(self.mesh) is None

    def _drop_specks(self, small: Simplified) -> bool:
        if small.pieces is not None and small.pieces * _MOST_FACES_OF_SPECK <= _WORTH_DROPPING * self.max_faces:
            return False
        pieces = find_pieces(small.mesh)
        is_small = pieces.areas * self.max_faces < _SPECK_FACES * np.cumsum(pieces.areas)
        is_speck = is_small & (pieces.faces <= _MOST_FACES_OF_SPECK) & (pieces.sides < _SPECK_ERRORS * small.error)
        count = int(np.flatnonzero(~is_speck).max(initial=0)) + 1
        is_worth_it = pieces.faces[count:].sum() > _WORTH_DROPPING * self.max_faces
        return is_worth_it and self._keep(find_pieces(self.mesh), count)

    def _keep_what_fits(self, fewest: Simplified, most_area: float) -> bool:
        """If even the largest piece needs too many faces, dropping the others would be in vain."""
        needs = np.cumsum(find_pieces(fewest.mesh).faces)
        count = max(int(np.searchsorted(needs, _SHARE_FOR_FEWEST * self.max_faces, side="right")), 1)
        pieces = find_pieces(self.mesh)
        loses_little = pieces.areas[count:].sum() <= most_area * pieces.areas.sum()
        return needs[0] <= self.max_faces and loses_little and self._keep(pieces, count)

    def _keep(self, pieces: Pieces, count: int) -> bool:
        """Drops all but so many of the largest pieces, though none that the budget has room for as they are."""
        count = max(count, int(np.searchsorted(np.cumsum(pieces.faces), self.max_faces, side="right")))
        if count >= len(pieces.faces):
            return False
        rows = upload(np.flatnonzero(pieces.ranks < count).astype(np.int32), wp.int32, self.mesh.device)
        self.dropped += len(pieces.faces) - count
        self._take(welded(TriangleMesh(self.mesh.vertices, gathered(self.mesh.faces, rows))), rows)
        return True

    def _take(self, mesh: TriangleMesh, sources: wp.array) -> None:
        """Goes on with another mesh, whose faces look as these of the present one do."""
        if seams := self.traits.seams:
            self.traits = self.traits._replace(seams=seams._replace(wedges=gathered(seams.wedges, sources)))
        self.mesh = mesh

    def _forced(self) -> Simplified:
        small = simplify(self.mesh, self.max_faces, None, self.traits, forced=True)
        self.changes.append("thin parts were let vanish")
        if small.mesh.num_faces <= self.max_faces:
            return small
        # No collapse is left, as where a face has many copies. Any of the faces will do.
        mesh = TriangleMesh(small.mesh.vertices, small.mesh.faces[: self.max_faces])
        return Simplified(mesh, small.wedges and small.wedges[: self.max_faces])

    def _with_holes_closed(self) -> Simplified:
        """Collapses cannot take a handle from a surface and leave it sound, but voxels can."""
        from warpvdb._lod.resampling import with_holes_closed  # few jobs need it, and it takes time to import

        self._require(_FEWEST_CLOSED_FACES, "kept closed")
        plain = Traits(is_modelled=self.traits.is_modelled)
        for closed in with_holes_closed(self.mesh):
            budget = Budget(closed, plain, self.max_faces)
            small = simplify(closed, self.max_faces, None, plain)
            if small.mesh.num_faces > self.max_faces and budget._keep_what_fits(small, 1.0):
                small = simplify(budget.mesh, self.max_faces, None, plain)
            if 0 < small.mesh.num_faces <= self.max_faces:
                break
        self._require(small.mesh.num_faces, "kept sound")
        self.dropped += budget.dropped
        self.changes.append("narrow holes and gaps were closed")
        self._take(small.mesh, nearest_faces(self.mesh, small.mesh))
        return Simplified(small.mesh, self.traits.seams and self.traits.seams.wedges)
