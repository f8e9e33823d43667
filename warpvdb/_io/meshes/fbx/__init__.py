"""FBX, read by ufbx."""

from warpvdb._io.meshes.data import MeshData
from warpvdb._io.meshes.native import read_apart
from warpvdb._io.meshes.side_files import SideFiles


def read(content: bytes, side: SideFiles) -> MeshData:
    return read_apart(f"{__name__}.scene", "ufbx", "fbx", content, side)
