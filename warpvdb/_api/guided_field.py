"""A distance field that knows the triangles which it measures."""

from warpvdb._api.field import Field
from warpvdb._api.mesh import Mesh
from warpvdb._solid.distance.tree_queries import distance_tree
from warpvdb._surface.extract import extract_surface


class GuidedField(Field):
    """What `Pipeline.sdf` gives for a sharp surface: triangles place creases better than values can.

    They go with it into copies and pickles. A field that is computed from this one has none.
    """

    _guide: Mesh  # in the grid's voxel units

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

    def _sharp_surface(self) -> Mesh:
        tree = distance_tree(self._guide.to(self.device)._arrays)
        return Mesh._of(extract_surface(self.grid._arrays, self.values, 0.0, "sharp", tree)[0])

    def __reduce__(self) -> tuple[object, ...]:
        return GuidedField.of, (Field._wrap(self.grid, self.values, self.background, self.kind), self._guide)
