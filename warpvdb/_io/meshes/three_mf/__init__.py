"""3MF, read by lib3mf."""

from warpvdb._io.archives import open_zip
from warpvdb._io.meshes.data import MeshData
from warpvdb._io.meshes.native import read_apart
from warpvdb._io.meshes.side_files import SideFiles
from warpvdb._io.meshes.three_mf.writer import write

__all__ = ["read", "write"]


def read(content: bytes, side: SideFiles) -> MeshData:
    open_zip(content)  # what this refuses needs no process
    return read_apart(f"{__name__}.scene", "lib3mf", "3mf", content, side)
