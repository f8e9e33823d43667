"""What a pipeline gives back."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, TypedDict, Unpack

from warpvdb import _defaults
from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.mesh import Mesh
from warpvdb._api.types import ArrayLike, PathLike
from warpvdb._errors import InputError
from warpvdb._fidelity.intent import Intent
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._names import public
from warpvdb._runtime.shown import Shown
from warpvdb._solid.findings import Findings

if TYPE_CHECKING:
    from PIL.Image import Image

    from warpvdb._fidelity.fidelity import Fidelity


class _PreviewOptions(TypedDict, total=False):
    view: "ArrayLike | None"
    up: Literal["x", "y", "z"]
    box: "ArrayLike | Mesh | None"
    color: str | None
    background: str | None


class Source(NamedTuple):
    """What a result's surface was made from. It has only the arrays, not the colours or scene behind a mesh."""

    arrays: TriangleMesh
    intent: Intent

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickled_source, (Mesh._of(self.arrays), self.intent)


def _unpickled_source(mesh: Mesh, intent: Intent) -> Source:
    return Source(mesh._arrays, intent)


@public
@dataclass(frozen=True, eq=False)
class Result(Shown):
    """What one run of a `Pipeline` made."""

    voxels: Grid
    """The cells that the surface passes through."""
    dual: Grid
    """Their corners."""
    sdf: Field
    """Signed distances on `dual`, in world units, negative inside."""
    surface: Mesh
    timings: dict[str, float]
    """Seconds for each stage. Meshes that went through together have equal shares."""
    findings: Findings
    """What was wrong with the input and what was done about it."""
    _made_from: Source | None = None

    @cached_property
    def fidelity(self) -> "Fidelity":
        """How true the surface is to the input, worked out when first asked. The result keeps the input for this."""
        # Importing its kernels takes longer than a small job, so only those who ask wait for that.
        from warpvdb._fidelity.fidelity import measure_fidelity

        if self._made_from is None:
            raise InputError("this Result does not hold its input; use wv.compare(source, result.surface)")
        source, intent = Mesh._of(self._made_from.arrays).to(self.surface.device), self._made_from.intent
        return measure_fidelity(source._arrays, self.surface._arrays, float(self.voxels.voxel_size[0]), intent)

    @property
    def nbytes(self) -> int:
        """Device memory that the result holds, apart from its input."""
        arrays = self.sdf.values, self.surface.vertices, self.surface.faces
        return self.voxels.nbytes + self.dual.nbytes + sum(array.capacity for array in arrays)

    def summary(self) -> str:
        size = f"{self.surface.num_faces:,} faces at voxel size {self.voxels.voxel_size[0]:.4g}"
        lines = [f"{size} in {1e3 * sum(self.timings.values()):,.1f} ms", *self.findings.sentences()]
        if self._made_from is not None:
            from warpvdb._fidelity.joined_parts import about_joined_parts

            source = Mesh._of(self._made_from.arrays).to(self.surface.device)
            lines += about_joined_parts(source._arrays, self.surface._arrays, self._made_from.intent)
        return "\n  ".join(lines)

    def preview(
        self, path: PathLike | None = None, size: int = _defaults.PREVIEW_SIZE, **options: Unpack[_PreviewOptions]
    ) -> "Image":
        """A picture of the surface; see `Mesh.preview`."""
        return self.surface.preview(path, size, **options)

    def __repr__(self) -> str:
        return f"Result({self.summary()})"
