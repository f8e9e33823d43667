"""A distance field that knows the triangles which it measures."""

from warpvdb._api.field import Field
from warpvdb._api.mesh import Mesh
from warpvdb._solid.distance.tree_queries import distance_tree
from warpvdb._surface.extract import extract_surface


class GuidedField(Field):
    """What `Pipeline.sdf` gives for a sharp or fitted surface: triangles place creases better than values can.

    They go with it into copies and pickles. A field that is computed from this one has none.
    """

    _guide: Mesh  # in the grid's voxel units
    _kept: tuple[str, Mesh] | None = None

    @classmethod
    def of(cls, field: Field, guide: Mesh) -> "GuidedField":
        guided = cls.__new__(cls)
        guided._grid, guided._values, guided._background, guided._kind = (
            field.grid,
            field.values,
            field.background,
            field.kind,
        )
        guided._guide = guide
        return guided

    def _keep(self, method: str, surface: Mesh) -> None:
        """The next call of `_guided_surface` takes this one, which was made for a trial."""
        self._kept = method, surface

    def _guided_surface(self, method: str) -> Mesh:
        kept, self._kept = self._kept, None
        if kept is not None and kept[0] == method:
            return kept[1]
        tree = distance_tree(self._guide.to(self.device)._arrays)
        return Mesh._of(extract_surface(self.grid._arrays, self.values, 0.0, method, tree)[0])._in(self.grid._frame)

    def __reduce__(self) -> tuple[object, ...]:
        return GuidedField.of, (Field._wrap(self.grid, self.values, self.background, self.kind), self._guide)
