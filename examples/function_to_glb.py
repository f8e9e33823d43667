"""From a function, such as a network's occupancy, to a light GLB.

python examples/function_to_glb.py [OUTPUT_FOLDER]
"""

import sys
from pathlib import Path

import numpy as np

import warpvdb as wv


def logits(points):
    """A ball with a gyroid cut out of it. A `torch.nn.Module` can stand in its place."""
    p = points.numpy()
    return 8 * np.minimum(
        0.9 - np.linalg.norm(p, axis=1), (np.sin(5 * p) * np.cos(5 * p[:, [1, 2, 0]])).sum(axis=1) / 5
    )


folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
mesh = wv.Field.from_function(logits, (-1, 1), 96, inside="above").surface(max_faces=4000)
mesh.save(folder / "function_to_glb.glb")
mesh.preview(folder / "function_to_glb.png")
print(f"faces: {mesh.num_faces}")
