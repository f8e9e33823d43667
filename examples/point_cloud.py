"""A noisy point cloud with strays and no normals becomes one closed surface.

python examples/point_cloud.py [OUTPUT_FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import warpvdb as wv

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")

# Noisy points on a knotted tube.
rng = np.random.default_rng(0)
t = rng.uniform(0, 2 * np.pi, (60_000, 1))
knot = np.hstack([np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)])
along = np.hstack([np.cos(t) + 4 * np.cos(2 * t), 4 * np.sin(2 * t) - np.sin(t), -3 * np.cos(3 * t)])
across = np.cross(along, rng.normal(size=along.shape))
points = knot + 0.42 * across / np.linalg.norm(across, axis=1, keepdims=True) + rng.normal(0, 0.015, knot.shape)
points = np.vstack([points, rng.uniform(-3, 3, (400, 3))])

field = wv.points_to_sdf(points, resolution=160)
surface = field.smooth(0.08).surface()
found, true_volume = surface.inspect(), np.pi * 0.42**2 * 2 * np.pi * np.linalg.norm(along, axis=1).mean()
print(f"closed: {found.closed}; pieces: {found.components}; {found.volume / true_volume:.1%} of the tube's volume")

folder.mkdir(parents=True, exist_ok=True)
surface.save(folder / "point_cloud.ply")
stages = wv.Grid.from_points(points, 0.02), field, surface
views = [each.preview(size=360, view=(0.3, 0.2, 1), box=[[-3, -3, -1], [3, 3, 1]]) for each in stages]
Image.fromarray(np.hstack(views)).quantize(128).save(folder / "point_cloud.png")
