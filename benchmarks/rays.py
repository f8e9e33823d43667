"""Rays against fields and grids, beside rays against the same surface as a mesh."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import warp as wp

import warpvdb as wv
from benchmarks import harness
from benchmarks.harness import Row


def ray_sets(side: int) -> Iterator[tuple[str, wp.array, wp.array]]:
    """At a shape in the cube from -0.5 to 0.5."""
    rng, steps = np.random.default_rng(0), np.linspace(-0.55, 0.55, side)
    film = np.stack([*np.meshgrid(steps, steps), np.zeros((side, side))], -1).reshape(-1, 3)
    eyes = rng.normal(size=film.shape)
    eyes *= 2 / np.linalg.norm(eyes, axis=1, keepdims=True)
    for name, origins, targets in (
        ("a camera's", 0 * film + [0.6, 0.4, 2], film),
        ("random", eyes, rng.uniform(-0.4, 0.4, film.shape)),
    ):
        yield name, wp.array(origins, dtype=wp.float32), wp.array(targets - origins, dtype=wp.float32)


def compared(name: str, mesh: wv.Mesh, resolution: int, side: int) -> Iterator[Row]:
    field = wv.mesh_to_sdf(mesh.normalized()[0], resolution)
    tree = wv.BVH(field.surface())
    casts = {"field": field.raycast, "first voxel": field.grid.raycast, "segments": field.grid.ray_segments}
    for kind, *rays in ray_sets(side):
        row: Row = {"mesh": name, "R": resolution, "rays": kind}
        row |= {f"{each} ms": harness.milliseconds(partial(cast, *rays)) for each, cast in casts.items()}
        row["BVH ms"] = harness.milliseconds(partial(tree.raycast, *rays))
        ours, theirs = field.raycast(*rays), tree.raycast(*rays)
        hit = np.isfinite(ours.distance.numpy()) | np.isfinite(theirs.distance.numpy())
        apart = np.abs(ours.distance.numpy()[hit] - theirs.distance.numpy()[hit]) * resolution
        points = ours.point.numpy()[np.isfinite(ours.distance.numpy())]
        off = tree.closest(points).distance.numpy() * resolution
        yield row | {
            "along the ray, %": 100 * float((apart < 0.1).mean()),
            "across, %": 100 * float((off < 0.1).mean()),
        }


def main() -> None:
    chosen = harness.options(__doc__)
    resolution, side = (64, 100) if chosen.quick else (1024 if chosen.device.is_cuda else 256, 1000)
    real = ("gltf/DamagedHelmet.glb", "print/x-carriage.stl")
    paths = [chosen.meshes / "armadillo.ply", *(chosen.meshes.parent / "real" / name for name in real)]
    rows = [row for path in paths for row in compared(path.stem, wv.load_mesh(path), resolution, side)]
    method = (
        f"{side * side:,} rays into a distance field with a band of 3 voxels, its grid, and a BVH of its surface. The "
        "last columns are the shares of hits within 0.1 voxel: of the BVH's hit along the ray, and of the triangles in "
        "any direction. A field is curved within a cell where triangles are flat, so grazing rays and creases differ."
    )
    harness.report(chosen, "rays", "Rays at fields and grids", method, rows)


if __name__ == "__main__":
    main()
