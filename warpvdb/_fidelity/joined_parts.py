"""Whether the voxels have joined or lost parts that a sound input kept apart."""

from warpvdb._fidelity.intent import Intent
from warpvdb._mesh.inspection import inspect
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._repair.ladder import sound_shells


def about_joined_parts(source: TriangleMesh, surface: TriangleMesh, intent: Intent) -> list[str]:
    """One sentence if they have, unless an option asked for it."""
    options = intent.solid
    if intent.exact or options.moves_surface or options.fill_cavities or options.close_gaps or options.sign != "auto":
        return []
    given = inspect(source.vertices, source.faces, source.bounds)
    if given.components < 2 or not (given.closed and given.manifold and given.oriented) or not surface.num_faces:
        return []
    made = inspect(surface.vertices, surface.faces, surface.bounds).components
    if made >= given.components or made >= (shells := sound_shells(source)):
        return []
    return [
        f"The input is sound and has {shells:,} separate shells, and these voxels leave {made:,}; "
        "`repair` keeps them all, as they are."
    ]
