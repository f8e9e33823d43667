"""Universal Scene Description, read and written by usd-core."""

from typing import BinaryIO

from warpvdb._io.extras import import_extra
from warpvdb._io.meshes.companions import Companions
from warpvdb._io.meshes.data import MeshData
from warpvdb._io.meshes.native import read_apart
from warpvdb._io.meshes.side_files import SideFiles


def read(content: bytes, side: SideFiles) -> MeshData:
    return read_apart(f"{__name__}.scene", "pxr", "usd", content, side)


def write(file: BinaryIO, mesh: MeshData, companions: Companions) -> None:
    import_extra("pxr.Usd", "usd", "writing USD")
    import_extra(f"{__name__}.writer", "usd", "writing USD").write(file, mesh, companions)
