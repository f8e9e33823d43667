"""Writing whatever a command or a user's function made, and its size for the manifest."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.mesh import Mesh
from warpvdb._api.points import PointCloud
from warpvdb._errors import InputError
from warpvdb._io.atomic import whole_file


def write_output(made: Any, target: Path) -> None:
    if (arrays := _named_arrays(made)) is not None:
        _write_arrays(arrays, target)
    elif isinstance(made, Image.Image):
        with whole_file(target) as file:
            made.save(file, Image.registered_extensions().get(target.suffix.lower(), "PNG"))
    elif callable(getattr(made, "save", None)):
        made.save(target)
        if not target.is_file():
            raise InputError(f"{type(made).__name__}.save wrote no file at the path that it was given")
    else:
        raise InputError(
            f"the function must return a dict of arrays or something with .save, not {type(made).__name__}"
        )


def _named_arrays(made: Any) -> Mapping[object, object] | None:
    if isinstance(made, tuple) and hasattr(made, "_asdict") and not hasattr(made, "save"):
        return made._asdict()
    return made if isinstance(made, Mapping) else None


def _write_arrays(arrays: Mapping[Any, Any], target: Path) -> None:
    """As `np.savez` does, which cannot take arrays that are named like its own parameters."""
    if target.suffix.lower() != ".npz":
        raise InputError(f"a dict of arrays is written as .npz, not as {target.suffix}")
    with whole_file(target) as file, zipfile.ZipFile(file, "w") as archive:
        for name, values in arrays.items():
            values = values.detach().cpu() if hasattr(values, "detach") else values
            values = np.asarray(values.numpy() if hasattr(values, "numpy") else values)
            if not isinstance(name, str) or values.dtype.hasobject:
                raise InputError(f"the entry {name!r:.60} must be a name with an array of numbers or text")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, values, allow_pickle=False)


def sizes_of(thing: object, prefix: str = "") -> dict[str, float]:
    sizes: dict[str, float] = {}
    if isinstance(thing, Mesh):
        sizes = {"vertices": thing.num_vertices, "faces": thing.num_faces}
    elif isinstance(thing, PointCloud):
        sizes = {"points": thing.points.shape[0]}
    elif isinstance(grid := thing if isinstance(thing, Grid) else getattr(thing, "grid", None), Grid):
        sizes = {"voxels": grid.num_voxels, **({} if grid.batched else {"voxel_size": float(grid.voxel_size[0])})}
    elif (arrays := _named_arrays(thing)) is not None:
        shapes: list[tuple[int, ...]] = [getattr(values, "shape", ()) for values in arrays.values()]
        sizes = {"samples": sum(int(shape[0]) for shape in shapes if len(shape) > 1)}
    return {prefix + name: size for name, size in sizes.items()}


def write_dense(made: Grid | Field, shape: list[int] | None, target: Path) -> list[float]:
    """A .npy file of the voxels' bounding box, or of `shape` from voxel 0. Gives the position of its first entry."""
    grid = made if isinstance(made, Grid) else made.grid
    if shape is None:
        made.save(target)
        return (grid.origin + grid.voxel_size * grid.bounds[0]).tolist()
    with whole_file(target) as file:
        np.save(file, made.to_dense(ijk_min=0, shape=shape).numpy())
    return grid.origin.tolist()
