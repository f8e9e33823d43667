"""Hollow a part for printing: an even wall, and a hole to drain the resin.

python examples/hollow_part.py [OUTPUT_FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

import warpvdb as wv

VOXEL, WALL = 0.5, 2.0  # millimetres


def solid(mesh, center):
    """Fields that are made with one voxel size line up, so they can be combined."""
    return wv.mesh_to_sdf(mesh.apply_translation(center), voxel_size=VOXEL)


folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
part = (
    solid(trimesh.creation.box((36, 36, 12.2)), (0.1, 0.1, 6))
    | solid(trimesh.creation.cylinder(8, 24, 96), (0, 0, 20))
    | solid(trimesh.creation.icosphere(4, 14), (0, 0, 38))
)
hollow = part - part.offset(-WALL) - solid(trimesh.creation.cylinder(2.5, 8, 48), (10, 0, 0))

surface = hollow.surface()
print(f"resin: {part.surface().inspect().volume / 1000:.1f} ml solid, {surface.inspect().volume / 1000:.1f} ml hollow")

folder.mkdir(parents=True, exist_ok=True)
surface.save(folder / "hollow.stl")
cut = hollow - solid(trimesh.creation.box((44, 22, 60)), (0, -11.1, 26))
views = [each.preview(size=360, up="z", box=surface) for each in (surface, cut.surface())]
Image.fromarray(np.hstack([view.convert("RGB") for view in views])).save(folder / "hollow_part.png")
