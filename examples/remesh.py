"""Turn a dirty mesh into a closed one, and draw both.

python examples/remesh.py [OUTPUT_FOLDER] [MESH]
"""

import sys
from pathlib import Path

from PIL import Image

import warpvdb as wv

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
mesh = wv.load_mesh(sys.argv[2] if len(sys.argv) > 2 else Path(__file__).parents[1] / "assets" / "sample.ply")

result = wv.Pipeline(resolution=256)(mesh)
print(result.summary())
print(f"open edges: {mesh.inspect().boundary_edges} before, {result.surface.inspect().boundary_edges} after")

folder.mkdir(parents=True, exist_ok=True)
result.surface.save(folder / "closed.ply")
picture = Image.new("RGB", (960, 480))
for left, shown in ((0, mesh), (480, result.surface)):
    picture.paste(shown.preview(size=480, box=mesh), (left, 0))
picture.save(folder / "remesh.png")
