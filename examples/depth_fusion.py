"""A coloured surface from the frames of a noisy depth camera.

python examples/depth_fusion.py [OUTPUT_FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import warpvdb as wv

fish = wv.remesh(Path(__file__).parents[1] / "assets" / "sample.ply", 128).normalized()[0]
tree, rng, voxel_size = wv.BVH(fish), np.random.default_rng(0), 1 / 160

# The camera's rays, scaled to a depth of 1. Its x runs right, y down and z forward.
intrinsics = np.array([[400, 0, 159.5], [0, 400, 119.5], [0, 0, 1]])
rays = np.stack([*np.meshgrid(range(320), range(240)), np.ones((240, 320))], -1) @ np.linalg.inv(intrinsics).T


def film(eye):
    """What a camera at `eye` sees of the striped fish: its pose, depth in millimetres, and colour."""
    forward = -eye / np.linalg.norm(eye)
    right = np.cross(forward, [0, 1, 0]) / np.hypot(forward[0], forward[2])
    pose = np.stack([right, np.cross(forward, right), forward, eye], axis=1)
    hits = tree.raycast(eye, rays @ pose[:, :3].T)
    depth = hits.distance.numpy() / np.linalg.norm(rays, axis=-1) + rng.normal(0, 0.003, (240, 320))
    stripes = np.sin(30 * hits.point.numpy()[..., :1]) > 0.4
    color = np.where(stripes, [250, 245, 235], [245, 130, 40]).astype(np.uint8)
    return pose, np.nan_to_num(1000 * depth, posinf=0).round().astype(np.uint16), color


fusion, picture = wv.DepthFusion(voxel_size), Image.new("RGB", (1200, 400), "white")
for number, direction in enumerate([(0, 0.1, 1), *rng.normal(size=(59, 3))]):
    pose, depth, color = film(1.5 * np.array(direction) / np.linalg.norm(direction))
    fusion.add(depth, intrinsics, pose, color, depth_scale=0.001)
    if number == 0:
        grey = np.where(depth > 0, np.interp(depth, [1300, 1550], [220, 20]), 255).astype(np.uint8)
        picture.paste(Image.fromarray(grey).resize((400, 300)), (0, 50))
        picture.paste(fusion.surface().preview(size=400, box=fish), (400, 0))

surface = fusion.surface()
miss = tree.closest(surface.vertices).distance.numpy().mean() / voxel_size
print(f"from {fusion.num_frames} frames, the surface lies {miss:.3f} voxels from the fish on average")

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
surface.save(folder / "fused.ply")
picture.paste(surface.preview(size=400, box=fish), (800, 0))
picture.save(folder / "depth_fusion.png")
