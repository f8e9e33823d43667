"""The types that public signatures use. Nothing here imports Warp or trimesh."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

import numpy.typing as npt

from warpvdb._defaults import Sign as Sign

if TYPE_CHECKING:
    import warp as wp


class DLPackArray(Protocol):
    """An array of Warp, PyTorch, JAX or CuPy, on any device."""

    def __dlpack_device__(self) -> Any: ...


class TorchDevice(Protocol):
    """A `torch.device`."""

    @property
    def type(self) -> str: ...

    @property
    def index(self) -> int | None: ...


ArrayLike: TypeAlias = "npt.ArrayLike | DLPackArray"
PathLike: TypeAlias = str | os.PathLike[str]
DeviceLike: TypeAlias = "str | wp.Device | TorchDevice | None"
Method: TypeAlias = Literal["marching", "sharp"]


class HasTriangles(Protocol):
    """A `warpvdb.Mesh` or a `trimesh.Trimesh`."""

    @property
    def vertices(self) -> Any: ...

    @property
    def faces(self) -> Any: ...


class TrimeshScene(Protocol):
    """A `trimesh.Scene`."""

    @property
    def geometry(self) -> Any: ...

    @property
    def graph(self) -> Any: ...


class WarpMesh(Protocol):
    """A `wp.Mesh`."""

    @property
    def points(self) -> Any: ...

    @property
    def indices(self) -> Any: ...


MeshLike: TypeAlias = "HasTriangles | PathLike | TrimeshScene | WarpMesh | tuple[ArrayLike, ArrayLike]"
PerAxis: TypeAlias = int | Sequence[int]
