"""Which face of one mesh stands for each face of another."""

import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._mesh.reals import Reals, load_face, reals, store_row
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _place_centers(first: int, vertices: Reals, faces: wp.array2d[int], centers: Reals) -> None:
    """Writes one face's centre."""
    face = first + wp.tid()
    a, b, c = load_face(vertices, faces, face)
    store_row(centers, face, (a + b + c) / wp.float64(3.0))


def nearest_faces(source: TriangleMesh, mesh: TriangleMesh) -> wp.array:
    """For each face of the mesh, the one of the source that is nearest to its centre."""
    centers = empty((mesh.num_faces, 3), wp.float64, mesh.device)
    launch(_place_centers, mesh.num_faces, mesh.device, reals(mesh.vertices), mesh.faces, reals(centers))
    return Fit(source).closest(centers, None, wp.inf).face
