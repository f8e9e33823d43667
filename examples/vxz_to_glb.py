"""From a .vxz file with materials, as TRELLIS.2 writes them, to an upright GLB with PBR textures.

python examples/vxz_to_glb.py [OUTPUT_FOLDER] [FILE.vxz]
"""

import sys
from pathlib import Path

import warpvdb as wv


def fish(path: Path) -> Path:
    """A file to start from: the sample, in brass."""
    sample = wv.load_mesh(Path(__file__).parents[1] / "assets" / "sample.ply")
    brass = wv.Material(base_color=(0.9, 0.7, 0.3, 1), metallic=0.8, roughness=0.3)
    mesh = wv.Mesh(*sample.numpy(), materials=[brass], up="y")
    wv.FlexibleDualGrid.from_mesh(mesh, 96, bounds=(-1.7, 1.7), materials=True).save(path)
    return path


folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
dual = wv.load(sys.argv[2] if len(sys.argv) > 2 else fish(folder / "fish.vxz"))
asset = wv.bake(dual.surface().simplify(2000), dual, 256)
asset.save(folder / "vxz_to_glb.glb")
asset.preview(folder / "vxz_to_glb.png")
print(f"faces: {asset.num_faces}, metallic: {asset.materials[0].metallic_texture.pixels()[..., 2].mean() / 255:.2f}")
