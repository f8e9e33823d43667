"""Baked textures: how like the input a small textured surface looks, and the time that unwrapping and baking take."""

import math
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import warp as wp

import warpvdb as wv
from benchmarks import harness
from benchmarks.harness import Row
from warpvdb._bvh.fit import Fit
from warpvdb._io.meshes.colors import to_srgb
from warpvdb._io.meshes.data import Appearance
from warpvdb._texture.atlas.unwrap import unwrap
from warpvdb._texture.bake import bake
from warpvdb._texture.shading import COLOR_MAPS, make_shader
from warpvdb._texture.views import see

MODELS = ("DamagedHelmet", "Duck", "CesiumMilkTruck")
VIEWS = 16


def views_of(mesh: wv.Mesh, box: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The unlit sRGB base colour of each pixel of each view, on white, and which pixels show the mesh."""
    fit, shader = Fit(mesh._arrays), make_shader(mesh.faces, mesh.attributes.get("color"), mesh._look, COLOR_MAPS)
    radius, colors, shown = np.linalg.norm(box[1] - box[0]) / 2, [], []
    x, y = (each.reshape(-1, 1) for each in np.meshgrid(*[np.linspace(-radius, radius, side)] * 2))
    for view in range(VIEWS):  # along a Fibonacci spiral
        height, angle = 1 - (2 * view + 1) / VIEWS, view * math.pi * (3 - math.sqrt(5))
        toward = np.array([math.cos(angle), 0, math.sin(angle)]) * math.sqrt(1 - height**2) + [0, height, 0]
        right = np.cross([0, 1, 0], toward) / math.sqrt(1 - height**2)
        origins = box.mean(axis=0) + 2 * radius * toward + x * right + y * np.cross(toward, right)
        seen = see(fit, shader, wp.array(origins, wp.float64, device=mesh.device), wp.vec3(toward)).colors.numpy()
        shown.append(seen[:, 3] > 0)
        colors.append(to_srgb((1 + seen[:, 3:] * (seen[:, :3] - 1)).clip(0, 1)))
    return np.concatenate(colors), np.concatenate(shown)


def decoded(look: Appearance) -> Appearance:
    images = {id(each.source): each.pixels() for material in look.materials for _, each in material._textures()}
    materials = [
        replace(
            material, **{name: replace(each, source=images[id(each.source)]) for name, each in material._textures()}
        )
        for material in look.materials
    ]
    return replace(look, materials=tuple(materials))


def rows(folder: Path, resolution: int, size: int) -> Iterator[Row]:
    for name, method in product(MODELS, ("marching", "fitted")):
        mesh = wv.load_mesh(folder / f"{name}.glb")
        result = wv.Pipeline(resolution, method=method, max_faces=5000, texture_size=size)(mesh)
        with tempfile.TemporaryDirectory() as scratch:
            result.surface.save(Path(scratch, "baked.glb"))
            saved = wv.load_mesh(Path(scratch, "baked.glb"))
        (before, in_before), (after, in_after) = (views_of(each, mesh.bounds, size // 4) for each in (mesh, saved))
        errors = np.square(before - after).mean(axis=1)
        fit, voxel = Fit(result.surface._arrays), float(result.voxels.voxel_size[0])
        baking = partial(bake, mesh._arrays, {}, surface=fit, uv=unwrap(fit.mesh, size).uv, size=size, voxel=voxel)
        yield {
            "model": name,
            "method": method,
            "faces": saved.num_faces,
            "dB where both show": -10 * math.log10(errors[in_before & in_after].mean()),
            "dB, whole pictures": -10 * math.log10(errors.mean()),
            "unwrap ms": harness.milliseconds(partial(unwrap, fit.mesh, size)),
            "bake ms": harness.milliseconds(partial(baking, look=decoded(mesh._look))),
            "bake ms, with decoding": harness.milliseconds(partial(baking, look=mesh._look)),
        }


def use_of_texels(mesh: wv.Mesh) -> Row:
    """The share of the square that faces cover, and the L2 stretch, which is 1 for none."""
    vertices, faces = mesh.numpy()
    sides, steps = (np.diff(each, axis=1).astype(float) for each in (vertices[faces], mesh.uv.numpy()))
    areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1) / 2
    covered = np.linalg.det(steps) / 2
    kept = covered > 0
    squares = np.square(np.linalg.solve(steps[kept], sides[kept])).sum(axis=(1, 2)) / 2
    stretch = math.sqrt((squares * areas[kept]).sum() * covered.sum()) / areas.sum()
    return {"unused %": 100 * (1 - covered.sum()), "stretch": stretch, "flipped faces": int((covered < 0).sum())}


def real_files(paths: list[Path], resolution: int, size: int) -> Iterator[Row]:
    for path in paths:
        mesh = wv.load_mesh(path)
        pipeline = wv.Pipeline(resolution, method="fitted", max_faces=5000, texture_size=size)
        pipeline(mesh)
        start = time.perf_counter()
        result = pipeline(mesh)
        times = {"ms": 1e3 * (time.perf_counter() - start), "of that, texture": 1e3 * result.timings["texture"]}
        yield {"file": path.name, **times, **use_of_texels(result.surface)}


def main() -> None:
    chosen = harness.options(__doc__)
    resolution, size = (32, 128) if chosen.quick else (256, 2048)
    method = (
        f"Resolution {resolution}, `max_faces=5000`, `texture_size={size}`, saved as GLB and read again. PSNR of the "
        f"unlit sRGB base colour against the input's, over {VIEWS} views of {size // 4}² pixels from all around; whole "
        "pictures have a white background, so the outline counts. Decoding is that of the "
        "input's JPEG and PNG images."
    )
    found = list(rows(chosen.meshes.parent / "real" / "gltf", resolution, size))
    harness.report(chosen, "textures", "Baked textures", method, found)

    paths = sorted((chosen.meshes.parent / "real").glob("*/*.*"))
    size = min(size, 1024)
    found = list(real_files(paths[:: 26 if chosen.quick else 1 if chosen.device.is_cuda else 4], resolution, size))
    method = (
        f'Resolution {resolution}, `method="fitted"`, `max_faces=5000`, `texture_size={size}`: the second of two '
        "calls on a loaded mesh, with the decoding of its images. On the CPU, every fourth file. Unused is the share "
        "of the texture that no face covers. Stretch is the L2 norm of the map's singular values, and 1 for none."
    )
    harness.report(chosen, "textures-real", "Textured real files", method, [*harness.summary(found), *found])


if __name__ == "__main__":
    main()
