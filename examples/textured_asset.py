"""A game asset from a dense coloured mesh: few faces, with the colours and the fine relief baked into textures.

python examples/textured_asset.py [OUTPUT_FOLDER] [MESH]
"""

import sys
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

import warpvdb as wv


def pumpkin() -> wv.Mesh:
    """A ribbed and warty ball with colours on its vertices, as a scanner would give."""
    ball = trimesh.creation.icosphere(6)
    x, y, z = ball.vertices.T
    ribs = np.abs(np.sin(6 * np.arctan2(z, x))) * (1 - y * y)
    warts = np.clip(np.sin(31 * x) * np.sin(29 * y) * np.sin(37 * z), 0.2, 1) - 0.2
    stalk = np.clip(120 * (y - 0.985), 0, 1)
    radii = 1 - 0.35 * y**4 + 0.08 * np.sqrt(ribs) + 0.025 * warts + 0.35 * stalk
    skin = np.array([0.75, 0.3, 0.05]) + np.outer(ribs, [0.25, 0.25, 0]) + np.outer(warts, [0, 0.4, 0.4])
    colors = skin + stalk[:, None] * ([0.3, 0.4, 0.15] - skin)
    return wv.Mesh(ball.vertices * radii[:, None], ball.faces, attributes={"color": colors.clip(0, 1)})


folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
mesh = wv.load_mesh(sys.argv[2]) if len(sys.argv) > 2 else pumpkin()

asset = wv.remesh(mesh, 96, max_faces=1000, texture_size=512)
print(f"faces: {mesh.num_faces} before, {asset.num_faces} after; closed: {asset.inspect().closed}")

folder.mkdir(parents=True, exist_ok=True)
asset.save(folder / "asset.glb")
(material,) = asset.materials
panels = [
    mesh.preview(size=320),
    asset.preview(size=320, box=mesh, color="silver"),
    asset.preview(size=320, box=mesh),
    Image.fromarray(material.normal_texture.pixels()).resize((320, 320)),
]
picture = Image.new("RGB", (320 * len(panels), 320))
for number, panel in enumerate(panels):
    picture.paste(panel, (320 * number, 0))
picture.save(folder / "textured_asset.png")
