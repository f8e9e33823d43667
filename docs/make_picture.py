"""Draws the README's picture from a mesh file: python docs/make_picture.py chair_A.obj"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import warpvdb as wv

SIZE, CROP, VIEW = 400, 50, (1.2, 0.7, 1.3)


def pulled_apart(parts: list[wv.Mesh]) -> wv.Mesh:
    vertices, faces, count = [], [], 0
    for part in parts:
        points, triangles = part.numpy()
        vertices.append(points + 0.55 * part.bounds.mean(axis=0))
        faces.append(triangles + count)
        count += len(points)
    return wv.Mesh(np.concatenate(vertices), np.concatenate(faces))


mesh = wv.load_mesh(sys.argv[1])
parts, collider = mesh.split(), wv.Collider.from_mesh(mesh, 12)
panels = {
    f"before: {len(parts)} parts, pulled apart": pulled_apart(parts),
    "after: one closed surface": wv.remesh(mesh, 256, method="fitted"),
    "its sparse grid": wv.Pipeline(48)(mesh).voxels,
    f"its {len(collider.parts)} convex parts": collider,
}
width = SIZE - 2 * CROP
picture = Image.new("RGB", (width * len(panels), SIZE + 24), "white")
for k, (caption, shown) in enumerate(panels.items()):
    picture.paste(shown.preview(size=SIZE, view=VIEW).crop((CROP, 0, SIZE - CROP, SIZE)), (k * width, 0))
    ImageDraw.Draw(picture).text(((k + 0.5) * width, SIZE), caption, "black", anchor="mt", font_size=18)
picture.save(Path(__file__).parent / "pictures" / "chair.png", optimize=True)
