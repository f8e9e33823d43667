"""Repair a scan, see what was wrong with it, and keep the result as a mesh and as a level set for Blender or Houdini.

python examples/repair_scan.py [OUTPUT_FOLDER] [MESH]
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import warpvdb as wv

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
scan = wv.load_mesh(sys.argv[2] if len(sys.argv) > 2 else Path(__file__).parents[1] / "assets" / "sample.ply")

solid = wv.mesh_to_sdf(scan, resolution=128, band=6)
repaired = solid.surface()
before, after = scan.inspect(), repaired.inspect()
print(f"open edges: {before.boundary_edges} before, {after.boundary_edges} after; volume {after.volume:.4g}")

folder.mkdir(parents=True, exist_ok=True)
repaired.save(folder / "repaired.ply")
solid.save(folder / "repaired.vdb")
views = [scan.preview(size=300), repaired.preview(size=300, box=scan), solid.preview(size=300)]
Image.fromarray(np.hstack([view.convert("RGB") for view in views])).save(folder / "repair_scan.png")
