"""The stock Warp baseline: its winding-number query feeding `warp.geometry.sparse_marching_cubes`."""

import numpy as np
import warp as wp
import warp.geometry

wp.set_module_options({"enable_backward": False})


@wp.kernel
def _signed_distances(mesh: wp.uint64, points: wp.array[wp.vec3], distances: wp.array[float]) -> None:
    i = wp.tid()
    found = wp.mesh_query_point_sign_winding_number(mesh, points[i], 1.0e6)
    distances[i] = found.sign * wp.length(wp.mesh_eval_position(mesh, found.face, found.u, found.v) - points[i])


def stock_surface(
    points: wp.array, indices: wp.array, bounds: np.ndarray, resolution: int
) -> tuple[wp.array, wp.array]:
    """Vertices and flat indices, at the voxel size that warpvdb takes for this resolution."""
    size = (bounds[1] - bounds[0]).max() / resolution
    mesh = wp.Mesh(points, indices, support_winding_number=True)

    def field(queries: wp.array) -> wp.array:
        distances = wp.empty(len(queries), dtype=float, device=points.device)
        wp.launch(_signed_distances, len(queries), (mesh.id, queries, distances), device=points.device)
        return distances

    low = bounds[0] - 1.5 * size
    nodes = np.ceil((bounds[1] - low) / size).astype(int) + 2
    box = {"lower": tuple(low), "upper": tuple(low + (nodes - 1) * size)}
    return warp.geometry.sparse_marching_cubes(field, *nodes.tolist(), **box, device=points.device)


def stock_remesh(vertices: np.ndarray, faces: np.ndarray, resolution: int) -> tuple[np.ndarray, np.ndarray]:
    """The same from and to NumPy."""
    points, indices = wp.array(vertices, dtype=wp.vec3), wp.array(faces.ravel(), dtype=wp.int32)
    made = stock_surface(points, indices, np.array([vertices.min(axis=0), vertices.max(axis=0)]), resolution)
    return made[0].numpy(), made[1].numpy().reshape(-1, 3)
