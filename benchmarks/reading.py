"""Our own mesh readers beside trimesh's: time on real files, and agreement on awkward ones."""

import logging
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import trimesh

import warpvdb as wv
from benchmarks import harness
from benchmarks.harness import Row
from warpvdb._extensions import extension_of
from warpvdb._io.meshes.files import read_mesh

OWN = {"OBJ": (".obj",), "PLY": (".ply",), "STL": (".stl",), "OFF": (".off",), "glTF": (".glb", ".gltf")}


def with_trimesh(path: Path) -> trimesh.Trimesh:
    return trimesh.load_scene(path, process=path.suffix.lower() == ".stl").to_mesh()


def differs(path: Path) -> bool:
    """Whether trimesh refuses a file that we read, or gives it another area or box."""
    try:
        ours = wv.load_mesh(path)
    except wv.Error:
        return False
    try:
        theirs = with_trimesh(path)
        same_box = np.allclose(theirs.bounds, ours.bounds, atol=1e-3 * np.ptp(ours.bounds, axis=0).max())
        return not (same_box and np.isclose(theirs.area, ours.inspect().area, rtol=1e-3))
    except Exception:
        return True


def rows(shared: Path, step: int) -> Iterator[Row]:
    for name, extensions in OWN.items():

        def found(*patterns: str, extensions: tuple[str, ...] = extensions) -> list[Path]:
            return sorted(path for each in patterns for path in shared.glob(each) if extension_of(path) in extensions)

        real, awkward = found("real/*/*", "meshes/*")[::step], found("files/*", "inputs/*")
        ours, theirs = (
            sum(harness.milliseconds(partial(read, path), 0.05) for path in real) for read in (read_mesh, with_trimesh)
        )
        wrong = [path.name for path in real + awkward if differs(path)]
        yield {
            "format": name,
            "real files": len(real),
            "ms": ours,
            "trimesh ms": theirs,
            "times faster": theirs / ours,
            "files compared": len(real + awkward),
            "trimesh refuses or differs": ", ".join(wrong),
        }


def main() -> None:
    chosen = harness.options(__doc__)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    method = (
        "Sum of warm reads of the real files into one mesh, with UVs and materials, and for STL with equal vertices "
        f"merged, beside trimesh {trimesh.__version__}. Area and bounding box are also compared, on those and on small "
        "files of known shape."
    )
    harness.report(
        chosen, "reading", "Reading meshes", method, list(rows(chosen.meshes.parent, 8 if chosen.quick else 1))
    )


if __name__ == "__main__":
    main()
