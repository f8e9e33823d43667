"""OpenVDB and MeshLib as `remesh(vertices, faces, resolution)`, with zero offset and no tuning."""

import importlib.util
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

OPENVDB_PYTHON = os.environ.get("WARPVDB_OPENVDB_PYTHON")
HAS_MESHLIB = importlib.util.find_spec("meshlib") is not None

Arrays = tuple[np.ndarray, np.ndarray]


def voxel_size(vertices: np.ndarray, resolution: int) -> float:
    return float(np.ptp(vertices, axis=0).max() / resolution)


def run_openvdb(vertices: np.ndarray, faces: np.ndarray, resolution: int, repeats: int = 1) -> dict[str, np.ndarray]:
    """Its surface, and the median seconds to the level set and to the surface, timed in its own process."""
    with tempfile.TemporaryDirectory() as folder:
        given, made = Path(folder, "in.npz"), Path(folder, "out.npz")
        np.savez(given, vertices=vertices, faces=faces, voxel_size=voxel_size(vertices, resolution))
        worker = Path(__file__).with_name("openvdb_worker.py")
        subprocess.run([str(OPENVDB_PYTHON), worker, given, made, str(repeats)], check=True, timeout=300)
        return dict(np.load(made))


def openvdb_remesh(vertices: np.ndarray, faces: np.ndarray, resolution: int) -> Arrays:
    made = run_openvdb(vertices, faces, resolution)
    return made["vertices"], made["faces"]


def meshlib_mesh(vertices: np.ndarray, faces: np.ndarray) -> Any:
    from meshlib import mrmeshnumpy

    return mrmeshnumpy.meshFromFacesVerts(faces.astype(np.int32), vertices.astype(np.float32))


def meshlib_surface(mesh: Any, size: float) -> Any:
    """Its voxel offset, with the sign that it offers for meshes that have holes."""
    from meshlib import mrmeshpy

    settings = mrmeshpy.OffsetParameters()
    settings.voxelSize = size
    if not mesh.topology.isClosed():
        settings.signDetectionMode = mrmeshpy.SignDetectionMode.HoleWindingRule
    return mrmeshpy.offsetMesh(mrmeshpy.MeshPart(mesh), 0.0, settings)


def meshlib_field(mesh: Any, size: float) -> Any:
    from meshlib import mrmeshpy

    return mrmeshpy.meshToLevelSet(
        mrmeshpy.MeshPart(mesh), mrmeshpy.AffineXf3f(), mrmeshpy.Vector3f.diagonal(size), 3.0
    )


def meshlib_remesh(vertices: np.ndarray, faces: np.ndarray, resolution: int) -> Arrays:
    from meshlib import mrmeshnumpy

    surface = meshlib_surface(meshlib_mesh(vertices, faces), voxel_size(vertices, resolution))
    return mrmeshnumpy.getNumpyVerts(surface), mrmeshnumpy.getNumpyFaces(surface.topology)
