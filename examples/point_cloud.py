"""A point cloud without normals becomes a closed surface: close its voxels into a solid, smooth that, and mesh it.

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
points = knot + 0.42 * across / np.linalg.norm(across, axis=1, keepdims=True) + rng.normal(0, 0.005, knot.shape)

# Dilating seals the gaps between points, so that the inside can be filled; eroding takes the growth back.
touched = wv.Grid.from_points(points, voxel_size=0.04)
solid = touched.dilate(2).fill_holes().erode(2)

# Blurring -1 inside and 1 outside gives values that pass smoothly through zero at the surface.
band = solid.dilate(3) - solid.erode(3)
values = np.where(solid.contains(band.ijk()).numpy(), -1.0, 1.0)
neighbors = band.neighbors(np.indices((3, 3, 3)).reshape(3, -1).T - 1).numpy()
for _ in range(3):
    values = np.where(neighbors >= 0, values[neighbors], values[:, None]).mean(axis=1)

# Voxels reach past their points by about half their size, which a small offset takes back.
surface = wv.Field(band, values, background=1.0, kind="distance").offset(-0.015, band=2).surface()
miss = wv.BVH(surface).closest(points).distance.numpy().mean()
print(f"closed: {surface.inspect().closed}; mean distance from the points: {miss:.4f}")

folder.mkdir(parents=True, exist_ok=True)
surface.save(folder / "point_cloud.ply")
views = [each.preview(size=360, view=(0.3, 0.2, 1)) for each in (wv.Grid.from_points(points, 0.02), surface)]
Image.fromarray(np.hstack([view.convert("RGB") for view in views])).quantize(64).save(folder / "point_cloud.png")
