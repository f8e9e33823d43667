"""Fewer faces for a repaired mesh, within a tolerance that counts from the input."""

import numpy as np
import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._errors import LimitError
from warpvdb._lod.goal import Goal
from warpvdb._lod.job import Lightened, lighten
from warpvdb._mesh.model import Model
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._repair.ladder import Repaired
from warpvdb._repair.surface import CAP, FILLING, KINDS
from warpvdb._runtime.memory import upload

_FEWEST_FACES = 4


def _corners_of(mesh: TriangleMesh, chosen: np.ndarray | slice) -> wp.array:
    return upload(mesh.vertices.numpy()[np.unique(mesh.faces.numpy()[chosen])], mesh.vertices.dtype, mesh.device)


def distance_from_input(source: TriangleMesh, repaired: Repaired) -> float:
    """How far the surface is from the input, caps and plugs aside, or the input outside the solid.

    Exact faces are flat between points that lie on the input, so their corners tell. Voxels' faces are small.
    """
    mesh = repaired.mesh
    if repaired.work.whole_faces == mesh.num_faces or not mesh.num_faces:
        return 0.0
    kinds = repaired.origins.numpy() % KINDS
    counted = (kinds != CAP) & ((kinds != FILLING) | bool(repaired.work.resampled))
    outward = Fit(source).closest(_corners_of(mesh, counted), None, np.inf).distance.numpy()
    lost = Fit(mesh).closest(_corners_of(source, slice(None)), "winding", np.inf).distance.numpy()
    return float(max(outward.max(initial=0), lost.max(initial=0)))


def slack_within(tolerance: float, source: TriangleMesh, repaired: Repaired) -> float:
    """What the repair has left of the tolerance."""
    if (reached := distance_from_input(source, repaired)) > tolerance:
        raise LimitError(
            f"tolerance={tolerance:g} cannot be met: the repaired surface is up to {reached:.3g} from the input"
        )
    return tolerance - reached


def within_budget(models: list[Model], max_faces: int) -> list[Lightened]:
    """Each gets its share by its faces. The small ones go first, since they may need more than that."""
    order = sorted(range(len(models)), key=lambda place: models[place].arrays.num_faces)
    waiting = sum(each.arrays.num_faces for each in models)
    left = max_faces
    made = {}
    for place in order:
        faces = models[place].arrays.num_faces
        share = max(left * faces // max(waiting, 1), _FEWEST_FACES)
        made[place] = lighten(models[place], Goal(share, None), is_sound=True)
        waiting -= faces
        left -= made[place].model.arrays.num_faces
    if left < 0:
        raise LimitError(f"max_faces={max_faces:,} is too few: its parts go down to {max_faces - left:,} faces")
    return [made[place] for place in range(len(models))]
