"""COLLADA, read with pycollada."""

from warpvdb._io.extras import import_extra
from warpvdb._io.meshes.data import MeshData
from warpvdb._io.meshes.side_files import SideFiles


def read(content: bytes, side: SideFiles) -> MeshData:
    import_extra("collada", "dae", "this format")
    from warpvdb._io.meshes.collada import scene

    return scene.read(content, side)
