"""Levels of detail of real files: whether each budget is met, and how the textured ones look beside gltfpack's."""

import math
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import warpvdb as wv
from benchmarks import harness
from benchmarks.harness import Row
from benchmarks.real import welded
from benchmarks.repair import is_sound, real_files
from benchmarks.textures import VIEWS, views_of

RATIOS = (0.5, 0.1)
_SIDE = 160  # pixels
_BEST_DB = 60.0  # what equal pictures get


def budgets(meshes: dict[str, wv.Mesh]) -> Iterator[Row]:
    sound = [name for name, mesh in meshes.items() if is_sound(wv.Mesh(*welded(mesh)))]
    for ratio in RATIOS:
        made, milliseconds, growths = {}, [], []
        for name, mesh in meshes.items():
            budget = max(int(ratio * mesh.num_faces), 4)
            start = time.perf_counter()
            small = mesh.simplify(budget)
            milliseconds.append(1000 * (time.perf_counter() - start))
            growths.append(((small.bounds - mesh.bounds) * [[-1], [1]]).max() / np.ptp(mesh.bounds, axis=0).max())
            if 0 < small.num_faces <= budget:
                made[name] = small
        still_sound = [name for name in sound if name in made and is_sound(wv.Mesh(*welded(made[name])))]
        yield {
            "share of the faces": ratio,
            "within budget": f"{len(made)} of {len(meshes)}",
            "with pieces dropped or holes closed": sum(bool(each.notes) for each in made.values()),
            "still sound": f"{len(still_sound)} of {len(sound)}",
            "most growth of the box": max(growths),
            "median ms": float(np.median(milliseconds)),
        }


def with_gltfpack(mesh: wv.Mesh, ratio: float) -> wv.Mesh:
    with tempfile.TemporaryDirectory() as scratch:
        given, made = Path(scratch, "given.glb"), Path(scratch, "made.glb")
        mesh.save(given)
        subprocess.run(
            ["gltfpack", "-i", given, "-o", made, "-si", str(ratio), "-noq"], check=True, capture_output=True
        )
        return wv.load_mesh(made)


def beside_gltfpack(meshes: dict[str, wv.Mesh]) -> Iterator[Row]:
    for name, mesh in meshes.items():
        if mesh.uv is None or not any(each.base_color_texture for each in mesh.materials):
            continue
        mesh = with_gltfpack(mesh, 1)  # both then start from the same numbers
        before = views_of(mesh, mesh.bounds, _SIDE)[0]
        for ratio in RATIOS:
            theirs = with_gltfpack(mesh, ratio)
            row: Row = {"file": name, "share asked for": ratio, "faces in": mesh.num_faces, "faces": theirs.num_faces}
            for tool, small in (("warpvdb", mesh.simplify(theirs.num_faces)), ("gltfpack", theirs)):
                error = np.square(before - views_of(small, mesh.bounds, _SIDE)[0]).mean()
                row[f"{tool} dB"] = -10 * math.log10(max(error, 10 ** (-_BEST_DB / 10)))
            yield row


def overview(rows: list[Row]) -> Iterator[Row]:
    for ratio in RATIOS:
        own = [row for row in rows if row["share asked for"] == ratio and row["faces"] < row["faces in"]]
        ours, theirs = (np.array([row[f"{tool} dB"] for row in own]) for tool in ("warpvdb", "gltfpack"))
        yield {
            "share asked for": ratio,
            "files": len(own),
            "warpvdb, median dB": float(np.median(ours)),
            "gltfpack, median dB": float(np.median(theirs)),
            "median gain, dB": float(np.median(ours - theirs)),
            "files where we are better": int((ours > theirs).sum()),
        }


def main() -> None:
    chosen = harness.options(__doc__)
    meshes = {path.name: wv.load_mesh(path) for path in real_files(chosen)}
    if shutil.which("gltfpack"):
        rows = list(beside_gltfpack(meshes))
        method = (
            "The real files that have a base colour texture. gltfpack runs with `-si` and `-noq`, and `Mesh.simplify` "
            "gets the number of faces that it reached. Files that it leaves whole do not count. PSNR is that of the "
            f"unlit base colour against the input's, over {VIEWS} views of {_SIDE}² pixels on white."
        )
        harness.report(chosen, "lod-pictures", "Textured files, beside gltfpack", method, list(overview(rows)))
        harness.report(chosen, "lod-files", "Textured files, one by one", method, rows)
    method = "`Mesh.simplify` of the real files and the further ones as they load, to no fewer than four faces."
    harness.report(chosen, "lod-budgets", "Any file to a half and a tenth", method, list(budgets(meshes)))


if __name__ == "__main__":
    main()
