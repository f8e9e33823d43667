import dirt
import numpy as np
import warp as wp

import warpvdb as wv
from warpvdb._bvh.forest import Forest, build_forest, first_hit
from warpvdb._runtime.launch import FORWARD_ONLY, launch

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _cast(
    first: int,
    forest: Forest,
    mesh: int,
    origins: wp.array[wp.vec3d],
    directions: wp.array[wp.vec3],
    faces: wp.array[int],
    distances: wp.array[float],
):
    i = first + wp.tid()
    hit = first_hit(forest, mesh, origins[i], directions[i])
    faces[i] = hit.face
    distances[i] = hit.distance


def test_each_mesh_of_a_forest_answers_as_its_own_tree_does(device):
    """They lie on top of each other, and some are small enough to share a leaf."""
    triangle = np.eye(3), np.array([[0, 1, 2]])
    sheet = dirt.sheet((0, 0, 0), (1, 0, 0), (0, 1, 1))
    shapes = [triangle, sheet, dirt.ball(), dirt.turned(triangle), dirt.box(), dirt.ball(1e-3, (50, 0, 0), 1), sheet]
    starts = np.cumsum([0] + [len(faces) for _, faces in shapes])
    bounds = np.array([wv.Mesh(*shape).bounds for shape in shapes])
    forest = build_forest(wv.Mesh(*dirt.join(*shapes))._arrays, starts, bounds)
    random = np.random.default_rng(0)
    for mesh, shape in enumerate(shapes):
        origins = random.uniform(*bounds[mesh], (500, 3))
        directions = random.normal(size=(500, 3))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        rays = wp.array(origins, dtype=wp.vec3d), wp.array(directions, dtype=wp.vec3)
        faces, distances = wp.empty(500, dtype=int), wp.empty(500, dtype=float)
        launch(_cast, 500, device, forest, mesh, *rays, faces, distances)
        wanted = wv.BVH(shape).raycast(origins, directions)
        hit = wanted.face.numpy() >= 0
        assert hit.sum() > 20
        np.testing.assert_array_equal(faces.numpy(), np.where(hit, wanted.face.numpy() + starts[mesh], -1))
        size = np.ptp(bounds[mesh], axis=0).max()
        np.testing.assert_allclose(distances.numpy()[hit], wanted.distance.numpy()[hit], atol=1e-2 * size)
