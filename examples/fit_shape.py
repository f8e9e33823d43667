"""Fit a shape by gradient descent: a sphere's values change until they match samples of a ring. Needs PyTorch.

python examples/fit_shape.py [OUTPUT_FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import torch
import trimesh
from PIL import Image

import warpvdb as wv

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
ring = wv.BVH(trimesh.creation.torus(0.6, 0.25, 64, 32))
points = np.random.default_rng(0).uniform(-0.96, 0.96, (60_000, 3)).astype(np.float32)
distances = wv.to_torch(ring.signed_distance(points, sign="normal").distance)

grid = wv.Grid.from_box(25, ijk_min=-12, voxel_size=0.08)
values = (wv.to_torch(grid.centers()).norm(dim=1) - 0.6).requires_grad_()

optimizer, views = torch.optim.Adam([values], lr=0.02), []
for step in range(101):
    field = wv.Field(grid, values)  # shares the tensor's memory, and remembers that it wants a gradient
    loss = (wv.to_torch(field.sample(points)) - distances).square().mean()
    if step in (0, 16, 100):
        print(f"step {step}: loss {loss.item():.6f}")
        views.append(field.surface().preview(size=300, up="z", box=[[-0.65] * 3, [0.65] * 3]))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

folder.mkdir(parents=True, exist_ok=True)
Image.fromarray(np.hstack([view.convert("RGB") for view in views])).save(folder / "fit_shape.png")
