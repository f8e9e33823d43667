"""`max_faces` and `tolerance`, as every public call takes them."""

from typing import NamedTuple

from warpvdb._errors import InputError
from warpvdb._io.meshes.data import counted
from warpvdb._mesh.inspection import Inspection
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.intake import finite_number, whole_number


class Goal(NamedTuple):
    max_faces: int | None
    tolerance: float | None

    @classmethod
    def checked(cls, max_faces: object, tolerance: object) -> "Goal":
        return cls(
            None if max_faces is None else whole_number(max_faces, "max_faces", 1),
            None if tolerance is None else finite_number(tolerance, "tolerance", positive=True),
        )

    @property
    def is_set(self) -> bool:
        return self.max_faces is not None or self.tolerance is not None

    def apply(self, mesh: TriangleMesh) -> tuple[TriangleMesh, tuple[str, ...]]:
        """A welded manifold mesh with fewer faces, and a note if the tolerance had to give way."""
        if not self.is_set:
            return mesh, ()
        from warpvdb._surface.simplify.stages import simplify  # few jobs need it, and parsing its kernels takes time

        small, needed = simplify(mesh, self.max_faces, self.tolerance)
        if needed is None:
            return small, ()
        return small, (
            f"tolerance={self.tolerance:g} needs {needed:,} faces, so it gave way to max_faces={self.max_faces:,}.",
        )


def require_manifold(found: Inspection) -> None:
    if not found.manifold:
        faults = [counted(found.nonmanifold_edges, "edge") + " with over two faces"] * (found.nonmanifold_edges > 0)
        faults += [counted(found.nonmanifold_vertices, "point") + " where fans meet"] * (found.nonmanifold_vertices > 0)
        raise InputError(
            f"simplify needs a manifold mesh, and this one has {' and '.join(faults)}; "
            "`remesh` with max_faces or tolerance takes any mesh"
        )
