"""A decoded surface, turned to face the air. The grid's flags do not say which side that is."""

import numpy as np
import warp as wp

from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import upload_int32
from warpvdb._solid.lattice import Spacing
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.topology.analysis import find_topology
from warpvdb._solid.topology.patches import facing
from warpvdb._solid.triangles import in_voxel_units
from warpvdb._solid.walls.mending import mend_walls

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _turn_faces(first: int, sides: wp.array[int], outward: wp.array[int], faces: wp.array2d[int]) -> None:
    """Reverses one face if it runs against its patch's outward side."""
    face = first + wp.tid()
    if sides[face] >= 0:
        if outward[sides[face] >> 1] * facing(sides[face]) < 0:
            second = faces[face, 1]
            faces[face, 1] = faces[face, 2]
            faces[face, 2] = second


def turn_outward(mesh: TriangleMesh) -> bool:
    """Changes the faces in place. Returns whether some can still be seen from behind, as on a sheet."""
    if not mesh.num_faces or not np.ptp(mesh.bounds, axis=0).max() > 0:
        return False
    topology = find_topology(in_voxel_units([mesh], [Spacing.checked(None, None).lattice(mesh)]))
    walls = mend_walls(topology, SolidOptions())
    outward = upload_int32(walls.outward, mesh.device)
    launch(_turn_faces, mesh.num_faces, mesh.device, walls.view.sides, outward, mesh.faces, grain=1 << 15)
    return bool((walls.weights == 0).any() or topology.patches.open_edges.any())
