"""A batch of grids feeds the down and up path of a sparse U-Net, which learns surface normals. Needs PyTorch.

python examples/sparse_network.py [OUTPUT_FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import torch
import trimesh
from PIL import Image

import warpvdb as wv

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
meshes = [trimesh.creation.icosphere(3, 0.9), trimesh.creation.torus(0.65, 0.3)]
shapes = [wv.mesh_to_sdf(mesh, voxel_size=1 / 16) for mesh in meshes]

# The topology is worked out once. A kernel map says which row each output reads through each tap, or -1.
fine = wv.Grid.from_mesh(meshes, 1 / 16)
coarse = fine.conv_grid(2, stride=2)
maps = [fine.kernel_map(fine, 3), fine.kernel_map(coarse, 2, 2), coarse.kernel_map(coarse, 3)]
maps = [wv.to_torch(each) for each in (*maps, coarse.kernel_map(fine, 2, 2, transposed=True))]

distances = torch.cat([wv.to_torch(shape.sample(grid.centers())) for shape, grid in zip(shapes, fine, strict=True)])
normals = torch.cat([wv.to_torch(shape.gradient(grid.centers())) for shape, grid in zip(shapes, fine, strict=True)])

torch.manual_seed(0)
sizes = [(27 * 1, 8), (8 * 8, 16), (27 * 16, 16), (8 * 16, 8), (16, 3)]
layers = torch.nn.ModuleList(torch.nn.Linear(*size) for size in sizes).to(distances.device)


def convolve(level, features):
    padded = torch.nn.functional.pad(features, (0, 0, 0, 1))  # row -1 reads zeros
    return torch.tanh(layers[level](padded[maps[level]].flatten(1)))


optimizer = torch.optim.Adam(layers.parameters(), lr=0.02)
for step in range(41):
    skip = convolve(0, 16 * distances[:, None])
    up = convolve(3, convolve(2, convolve(1, skip)))
    predicted = layers[4](torch.cat([skip, up], dim=1))
    loss = (predicted - normals).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 40 == 0:
        print(f"step {step}: loss {loss.item():.4f}")

folder.mkdir(parents=True, exist_ok=True)
views = [each.preview(size=300) for each in (fine, coarse, wv.Field(fine, predicted[:, 0].detach()))]
Image.fromarray(np.hstack([view.convert("RGB") for view in views])).save(folder / "sparse_network.png")
