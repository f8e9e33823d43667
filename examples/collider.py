"""Convex parts of a mug, and a ball that MuJoCo drops into it. Needs `pip install mujoco`.

python examples/collider.py [OUTPUT_FOLDER]
"""

import sys
from pathlib import Path

import mujoco
import trimesh
from PIL import Image

import warpvdb as wv

# In metres. The handle is a whole ring that overlaps the wall, as a modeller might leave it.
wall = [(0, 0), (0.04, 0), (0.04, 0.09), (0.035, 0.09), (0.035, 0.006), (0, 0.006)]
handle = trimesh.creation.torus(0.021, 0.005).apply_transform(trimesh.geometry.align_vectors([0, 0, 1], [0, 1, 0]))
both = trimesh.creation.revolve(wall, sections=48) + handle.apply_translation([0.062, 0, 0.048])
mug = wv.Mesh(both.vertices, both.faces)

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
collider = wv.Collider.from_mesh(mug, 24, density=2400)
collider.save(folder / "mug.xml")

scene = mujoco.MjSpec.from_file(str(folder / "mug.xml"))
ball = scene.worldbody.add_body(pos=[0.008, 0.004, 0.15])
ball.add_freejoint()
ball.add_geom(size=[0.02, 0, 0], condim=6, friction=[1, 0.005, 0.002], solref=[0.004, 1])
model = scene.compile()
model.opt.timestep = 0.0005
state, path = mujoco.MjData(model), []
while state.time < 2:
    mujoco.mj_step(model, state)
    path.append(state.qpos[:3].copy())
print(f"{len(collider.parts)} parts, {collider.mass:.3f} kg; the ball rests at a height of {path[-1][2]:.4f} m")

dropped = trimesh.util.concatenate([part.to_trimesh() for part in collider.parts])
dropped.visual.vertex_colors = [200, 205, 215, 255]
for step, color in ((0, [250, 200, 190]), (-1, [230, 70, 60])):
    sphere = trimesh.creation.icosphere(3, 0.02, vertex_colors=color)
    dropped += sphere.apply_translation(path[step])
shown = wv.Mesh(dropped.vertices, dropped.faces, attributes={"color": dropped.visual.vertex_colors})
box, picture = [[-0.05, -0.05, 0], [0.09, 0.05, 0.14]], Image.new("RGB", (1200, 400))
panels = [
    mug.preview(size=400, view=(0.5, -1, 0.8), up="z", box=box),
    collider.preview(size=400, view=(0.5, -1, 0.8), up="z", box=box),
    shown.preview(size=400, view=(0.2, -0.35, 1), up="z", box=box),
]
for number, panel in enumerate(panels):
    picture.paste(panel, (400 * number, 0))
picture.save(folder / "collider.png")
