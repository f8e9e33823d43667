"""Particles fall on a mesh in a Warp simulation. The kernel reads the mesh's distance field directly.

python examples/particles.py [OUTPUT_FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import trimesh
import warp as wp

import warpvdb as wv
from warpvdb import kernels

RADIUS, STEP = 0.016, 0.002


@wp.kernel(enable_backward=False)
def advance(obstacle: kernels.FieldView, positions: wp.array[wp.vec3], velocities: wp.array[wp.vec3]):
    i = wp.tid()
    velocity = velocities[i] + wp.vec3(0.0, 0.0, -9.81) * STEP
    position = positions[i] + velocity * STEP
    depth = RADIUS - kernels.sample(obstacle, position)
    if depth > 0.0:
        normal = wp.normalize(kernels.gradient(obstacle, position))
        position += depth * normal
        velocity = 0.98 * velocity - 1.2 * wp.min(wp.dot(velocity, normal), 0.0) * normal
    positions[i] = position
    velocities[i] = velocity


folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
ring = trimesh.creation.torus(0.6, 0.3, 96, 48)
obstacle = wv.mesh_to_sdf(ring, resolution=96)

start = np.random.default_rng(0).uniform((-0.9, -0.9, 0.35), (0.9, 0.9, 1.2), (2000, 3))
positions, velocities = wp.array(start, dtype=wp.vec3), wp.zeros(len(start), dtype=wp.vec3)
view = kernels.view(obstacle)
for _ in range(220):
    wp.launch(advance, len(start), (view, positions, velocities))
print(f"nearest particle: {obstacle.sample(positions).numpy().min():.4f} from the surface, radius {RADIUS}")

folder.mkdir(parents=True, exist_ok=True)
ball, centers = trimesh.creation.icosphere(1, RADIUS), positions.numpy()[:, None]
faces = ball.faces + len(ball.vertices) * np.arange(len(start))[:, None, None]
scene = ring + trimesh.Trimesh((ball.vertices + centers).reshape(-1, 3), faces.reshape(-1, 3), process=False)
wv.Mesh(scene.vertices, scene.faces).preview(folder / "particles.png", size=400, up="z")
