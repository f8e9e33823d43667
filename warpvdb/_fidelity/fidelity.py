"""How true a pipeline's surface is to its input."""

from dataclasses import asdict, dataclass

from warpvdb._fidelity.advice import warnings_for
from warpvdb._fidelity.comparison import Comparison, Pair, compiling_for_comparisons
from warpvdb._fidelity.intent import Intent
from warpvdb._fidelity.thin_parts import find_thin_parts
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._names import public

_WITHIN = 3  # voxels


@public
@dataclass(frozen=True)
class Fidelity(Comparison):
    """A `Comparison` of a result's surface with its input, within 3 voxels, and what follows from it."""

    thickened_area: float
    """The share of the input's area on sheets and thin parts that the surface has made thicker."""
    hidden_area: float
    """The share of the input's area that is buried in the solid, farther than `within` from the surface."""
    warnings: tuple[str, ...]
    """One sentence for each large difference that no option asked for. Each names a way out."""


def measure_fidelity(source: TriangleMesh, surface: TriangleMesh, voxel_size: float, intent: Intent) -> Fidelity:
    with compiling_for_comparisons(surface.device):
        pair = Pair(source, surface, _WITHIN * voxel_size)
        found, thin, (near, inside) = pair.comparison(), find_thin_parts(pair, voxel_size), pair.near_and_inside
        warnings = tuple(warnings_for(pair, found, thin, intent, voxel_size))
    hidden = float((inside & ~near).mean())
    return Fidelity(**asdict(found), thickened_area=thin.sheets + thin.solids, hidden_area=hidden, warnings=warnings)
