"""The types that public signatures use. Nothing here imports Warp or trimesh."""

import os
from typing import Any, Literal, Protocol, TypeAlias

import numpy.typing as npt

from warpvdb._defaults import Layout as Layout
from warpvdb._defaults import Method as Method
from warpvdb._defaults import Sign as Sign


class DLPackArray(Protocol):
    """An array of Warp, PyTorch, JAX or CuPy, on any device."""

    def __dlpack_device__(self) -> Any: ...


class WarpDevice(Protocol):
    """A `wp.Device`."""

    @property
    def is_cuda(self) -> bool: ...


class TorchDevice(Protocol):
    """A `torch.device`."""

    @property
    def type(self) -> str: ...

    @property
    def index(self) -> int | None: ...


ArrayLike: TypeAlias = npt.ArrayLike | DLPackArray
Bounds: TypeAlias = tuple[ArrayLike, ArrayLike] | ArrayLike  # (low, high), each one number or three
PathLike: TypeAlias = str | os.PathLike[str]
DeviceLike: TypeAlias = str | WarpDevice | TorchDevice | None
Axis: TypeAlias = Literal["x", "y", "z"]
Unit: TypeAlias = Literal["m", "cm", "mm", "in"] | float  # a number is in metres
Up: TypeAlias = Literal["y", "z"]
Compression: TypeAlias = Literal["none", "zip", "blosc"]
Connectivity: TypeAlias = Literal[6, 18, 26]
Encoding: TypeAlias = Literal["id", "default", "world64", "world32", "grid64", "grid32", "voxel32", "voxel16", "voxel8"]
FieldKind: TypeAlias = Literal["values", "distance"]
QuerySign: TypeAlias = Literal["winding", "auto", "normal", "ray"]
Reduction: TypeAlias = Literal["mean", "max", "min", "sum"]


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


MeshLike: TypeAlias = HasTriangles | PathLike | TrimeshScene | WarpMesh | tuple[ArrayLike, ArrayLike]
