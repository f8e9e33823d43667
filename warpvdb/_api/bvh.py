"""Closest points, signed distances, inside tests and rays against one mesh."""

import math
import numbers
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import warp as wp

from warpvdb._api.mesh import Mesh, as_mesh
from warpvdb._api.types import (
    ArrayLike,
    DeviceLike,
    MeshLike,
    QuerySign,
)
from warpvdb._bvh import winding
from warpvdb._bvh.fit import Fit
from warpvdb._bvh.nearest import ClosestPoints
from warpvdb._bvh.probes import place_probes
from warpvdb._bvh.rays import RayHits
from warpvdb._errors import InputError
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._names import public
from warpvdb._runtime.intake import as_positions, one_of, view

if TYPE_CHECKING:
    from warpvdb._solid.solid import MendedSolid

_SIGNS = get_args(QuerySign)
_STATE_VERSION = 1


@public
class BVH:
    """Queries against a mesh of one triangle or more. It keeps its own copy of the mesh.

    Queries have shape (..., 3), with up to three leading dimensions, which the results keep; one query of shape (3,)
    counts as (1, 3). Real results have the type of the mesh's vertices. A query that is not finite is a miss.
    For signs and winding numbers, faces on the same three positions count once, whichever way round they are.
    """

    def __init__(self, mesh: MeshLike, device: DeviceLike = None) -> None:
        mesh = as_mesh(mesh, device)
        if not mesh.num_faces:
            raise InputError("the mesh is empty: it has no faces, and a BVH needs at least one")
        self._mesh = _snapshot(mesh, wp.clone(mesh.faces))
        self._fit = Fit(self._mesh._arrays)

    @property
    def mesh(self) -> Mesh:
        return self._mesh

    @property
    def device(self) -> wp.Device:
        return self._fit.mesh.device

    def closest(self, points: ArrayLike, max_distance: float = math.inf) -> ClosestPoints:
        """`distance` (...,), `point` (..., 3), `face` (...,) and `barycentric` (..., 3) of the closest points."""
        return self._closest(points, None, max_distance)

    def signed_distance(
        self, points: ArrayLike, sign: QuerySign = "winding", *, max_distance: float = math.inf
    ) -> ClosestPoints:
        """The result of `closest`, with the distance negative inside.

        Args:
            sign: inside is where the winding number is at least ½ in size ("winding"), in the solid that `remesh`
                finds ("auto"), behind the angle-weighted normal at the closest point ("normal"), or where most of six
                rays cross the mesh an odd number of times ("ray", which does not mind flipped faces).
        """
        return self._closest(points, one_of(sign, "sign", _SIGNS), max_distance)

    def contains(self, points: ArrayLike, sign: QuerySign = "winding") -> wp.array:
        """(...,) bool: whether each point is inside, by one of the signs of `signed_distance`."""
        one_of(sign, "sign", _SIGNS)
        points, leading = self._queries(points, "points")
        if sign == "auto":
            return _shaped(self._solid.contains(points), leading)
        return _shaped(self._fit.contains(place_probes(points, self._fit.space), sign), leading)

    def winding_number(self, points: ArrayLike) -> wp.array:
        """(...,) float32: how often the mesh winds around each point. Exact on a closed mesh."""
        points, leading = self._queries(points, "points")
        return _shaped(self._fit.turns(place_probes(points, self._fit.space), winding.CAREFUL), leading)

    def raycast(self, origins: ArrayLike, directions: ArrayLike, max_distance: float = math.inf) -> RayHits:
        """`distance`, `point`, `face`, `barycentric` and `normal` of each ray's first hit, on either side of a face.

        `origins` and `directions` have one shape, or one of them is a single row. Directions may have any length,
        and a zero direction is a miss.
        """
        max_distance = _reach(max_distance)
        origins, of_origins = self._queries(origins, "origins")
        directions, of_directions = self._queries(directions, "directions")
        if of_origins != of_directions and (1,) not in (of_origins, of_directions):
            raise InputError(
                f"origins {(*of_origins, 3)} and directions {(*of_directions, 3)} must have the same shape, "
                "or one of them a single row"
            )
        leading = of_directions if of_origins == (1,) else of_origins
        hits = self._fit.raycast(origins, directions, max_distance)
        return RayHits(*(_shaped(array, leading) for array in hits))

    def refit(self, vertices: ArrayLike) -> None:
        """Move the mesh's vertices to (V, 3) new positions. Queries stay right however far they move, but slow down."""
        old = self.mesh
        moved = Mesh(as_positions(vertices, "vertices", self.device, (old.num_vertices, 3)), old.faces)
        moved = moved._in(old._frame)
        moved = _snapshot(moved, old.faces)
        self._mesh = moved
        self._fit = Fit(moved._arrays, self._fit.tree)
        vars(self).pop("_solid", None)

    def state(self) -> dict[str, np.ndarray]:
        """NumPy arrays from which `from_state` makes this BVH again, on any device. They suit `np.savez`."""
        vertices = self.mesh.vertices.numpy().copy()
        faces = self.mesh.faces.numpy().copy()
        return {"version": np.array(_STATE_VERSION), "vertices": vertices, "faces": faces}

    @classmethod
    def from_state(cls, state: Mapping[str, ArrayLike], device: DeviceLike = None) -> "BVH":
        """The BVH of a `state()`. The tree is built anew, which is quicker than checking a stored one."""
        if not isinstance(state, Mapping) or any(key not in state for key in ("version", "vertices", "faces")):
            found = list(state) if isinstance(state, Mapping) else type(state).__name__
            raise InputError(f"state must come from BVH.state(), with version, vertices and faces, not {found}")
        if (version := np.asarray(state["version"]).tolist()) != _STATE_VERSION:
            raise InputError(f"state has version {version!r} and this release reads {_STATE_VERSION}; update warpvdb")
        return cls(Mesh(state["vertices"], state["faces"], device))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_state, (self.state(),)

    def __repr__(self) -> str:
        return f"BVH({self.mesh.num_faces:,} faces, on {self.device})"

    @cached_property
    def _solid(self) -> "MendedSolid":
        from warpvdb._solid.build import default_solid  # other queries do not wait for its kernels to be parsed

        return default_solid(self._mesh._arrays)

    def _queries(self, value: Any, name: str) -> tuple[wp.array, tuple[int, ...]]:
        """The queries as (N, 3), and their leading dimensions."""
        array = view(value, name)
        shape = (0, 3) if tuple(array.shape) == (0,) else tuple(array.shape)
        if not 1 <= len(shape) <= 4 or shape[-1] != 3:
            raise InputError(f"{name} must have shape (..., 3), with up to three leading dimensions, not {shape}")
        if 0 in shape:
            return wp.empty((0, 3), dtype=wp.float32, device=self.device), shape[:-1]
        array = as_positions(array, name, self.device, None)
        return array if len(shape) == 2 else array.reshape((-1, 3)), shape[:-1] or (1,)

    def _closest(self, points: Any, sign: str | None, max_distance: float) -> ClosestPoints:
        max_distance = _reach(max_distance)
        points, leading = self._queries(points, "points")
        result = self._fit.closest(points, self._solid.contains(points) if sign == "auto" else sign, max_distance)
        return ClosestPoints(*(_shaped(array, leading) for array in result))


def _snapshot(mesh: Mesh, faces: wp.array) -> Mesh:
    """A mesh may share the caller's arrays, which a simulation goes on to change."""
    return mesh._derived(TriangleMesh(wp.clone(mesh.vertices), faces, mesh.bounds))


def _reach(max_distance: Any) -> float:
    if not isinstance(max_distance, numbers.Real) or isinstance(max_distance, bool) or not float(max_distance) >= 0:
        raise InputError(f"max_distance must be a number that is not negative, not {max_distance!r}")
    return float(max_distance)


def _shaped(array: wp.array, leading: tuple[int, ...]) -> wp.array:
    """(N,) and (N, 1) results get the queries' leading dimensions; (N, 3) results get those and their last."""
    shape = (*leading, 3) if array.shape[1:] == (3,) else leading
    if shape == array.shape:
        return array
    return array.reshape(shape) if array.size else wp.empty(shape, dtype=array.dtype, device=array.device)
