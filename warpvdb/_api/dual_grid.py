"""The flexible dual grid of TRELLIS.2, and its .vxz files."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

import numpy as np
import warp as wp

from warpvdb import _defaults
from warpvdb._api.grid import Grid
from warpvdb._api.lists import naming_mesh
from warpvdb._api.mesh import Mesh, as_mesh, is_mesh_list
from warpvdb._api.paint import painted
from warpvdb._api.types import ArrayLike, Bounds, DeviceLike, MeshLike, PathLike
from warpvdb._errors import InputError, LimitError
from warpvdb._grid.arguments import described
from warpvdb._io.atomic import whole_file
from warpvdb._io.meshes.data import Appearance
from warpvdb._io.meshes.frames import VXZ, Frame, Up
from warpvdb._io.meshes.materials import NEARLY_OPAQUE, Material
from warpvdb._io.paths import as_path, quoted, read_bytes, reading
from warpvdb._io.volumes.vxz import file as vxz
from warpvdb._limits import MAX_VXZ_VOXELS
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._names import public
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.gradients import tracked
from warpvdb._runtime.host_memory import require_host_memory
from warpvdb._runtime.intake import as_array, flag, one_of, view, whole_number
from warpvdb._runtime.memory import require_memory
from warpvdb._runtime.shown import Shown
from warpvdb._solid.lattice import Spacing
from warpvdb._training.dual_grid.decode import decode
from warpvdb._training.dual_grid.encode import encode
from warpvdb._training.dual_grid.streams import Placement, make_streams

if TYPE_CHECKING:
    from PIL.Image import Image

_log = logging.getLogger("warpvdb")
_SHAPE_NAMES = ("vertices", "intersected", vxz.BEYOND)  # in a file
_WORTH_MEASURING = 512  # cells a side
_ENCODING_BYTES = 24  # for each cell
_SAVING_BYTES = 80


@public
class FlexibleDualGrid(Shown):
    """A surface as voxels with a vertex in each: the O-Voxel of TRELLIS.2. It may be open or not manifold.

    Args:
        grid: the cells, or a batch of them. All arrays are in its row order.
        fractions: (N, 3): where each cell's vertex lies, from 0 at its low corner to 1 at its high one. A
            decoder's run from -0.5 to 1.5.
        crossed: (N, 3) booleans: whether the surface crosses the cell's edge along each axis. That is the edge at
            its high corner in the other two axes.
        attributes: names with (N,) or (N, C) values in [0, 1].
    """

    def __init__(
        self, grid: Grid, fractions: ArrayLike, crossed: ArrayLike, attributes: Mapping[str, ArrayLike] | None = None
    ) -> None:
        if not isinstance(grid, Grid):
            raise InputError(f"grid must be a Grid, not {described(grid)}")
        if not isinstance(attributes := attributes or {}, Mapping) or not all(isinstance(n, str) for n in attributes):
            raise InputError(f"attributes must map names to arrays, not {attributes!r:.80}")
        self._grid = grid
        shape = (grid.num_voxels, 3)
        self._fractions = tracked(fractions, as_array(fractions, "fractions", wp.float32, grid.device, shape))
        self._crossed = as_array(crossed, "crossed", wp.bool, grid.device, shape)
        self._frames = [grid._frame] * len(grid)
        self._attributes = {}
        for name, values in attributes.items():
            wanted = (grid.num_voxels, None)[: min(max(view(values, name).ndim, 1), 2)]
            self._attributes[name] = as_array(values, f"attribute {name!r}", wp.float32, grid.device, wanted)

    @classmethod
    def from_mesh(
        cls,
        mesh: MeshLike | Sequence[MeshLike],
        resolution: int,
        *,
        bounds: Bounds = _defaults.UNIT_BOUNDS,
        materials: bool = False,
        device: DeviceLike = None,
    ) -> FlexibleDualGrid:
        """Encode a mesh, or a list of meshes as a batch, with the weights of TRELLIS.2's dataset.

        Args:
            resolution: cells along the longest side of `bounds`. Cell (0, 0, 0) starts at its low corner.
            bounds: `(low, high)`, numbers or triples. What lies outside is left out, with a warning.
            materials: fills `attributes` as `paint` does. But as in that dataset, base colour is the texture's stored
                value times the linear factor.
        """
        spacing, box = Spacing.of_box(resolution, bounds)
        materials = flag(materials, "materials")
        batched = is_mesh_list(mesh)
        meshes = [
            as_mesh(each, device, textures=materials) for each in cast(Sequence[MeshLike], mesh if batched else [mesh])
        ]
        device = choose_device(device, *meshes)
        meshes = [each.to(device) for each in meshes]
        size, shape = spacing.box_voxels()
        for number, each in enumerate(meshes):
            with naming_mesh(number if batched else None):
                spacing.require_overlap(each._arrays)
                require_memory(expected_cells(each, box, size) * _ENCODING_BYTES, device, "this resolution")
        leaves, fractions, crossed = encode([each._arrays for each in meshes], box[0], size, shape, device)
        grid = Grid._wrap(leaves, size, box[0] + size / 2, batched)
        fields = painted(grid, meshes if batched else meshes[0], as_stored=True) if materials else {}
        made = cls(grid, fractions, crossed, {name: field.values for name, field in fields.items()})
        return made._in([each._frame for each in meshes])

    @classmethod
    def from_ijk(
        cls,
        ijk: ArrayLike,
        fractions: ArrayLike,
        crossed: ArrayLike,
        attributes: Mapping[str, ArrayLike] | None = None,
        *,
        resolution: int,
        bounds: Bounds = _defaults.UNIT_BOUNDS,
        up: Up | None = "z",
        device: DeviceLike = None,
    ) -> FlexibleDualGrid:
        """From rows in any order, as a decoder gives them. Gradients find their way back to `fractions`.

        Args:
            ijk: (N, 3), or (N, 4) with the batch first.
            attributes: these and `fractions` count from 0 to 255 if they are uint8, as in a .vxz file.
            resolution: cells along the longest side of `bounds`, as in `from_mesh`.
            up: TRELLIS.2's shapes have z up.
        """
        from warpvdb._api.field_builders import Rows

        spacing, box = Spacing.of_box(resolution, bounds)
        if not isinstance(attributes := attributes or {}, Mapping):
            raise InputError(f"attributes must map names to arrays, not {attributes!r:.80}")
        size = spacing.box_voxels()[0]
        rows = Rows(ijk, size, box[0] + size / 2, choose_device(device, ijk, fractions))
        if rows.grid.num_voxels != view(ijk, "ijk").shape[0]:
            raise InputError("ijk names a cell twice, and a cell has one vertex")
        flags = rows.in_order(as_array(crossed, "crossed", wp.bool, rows.grid.device), "crossed").numpy() > 0
        values = {
            name: rows.in_order(_from_bytes(each, name), f"attribute {name!r}") for name, each in attributes.items()
        }
        made = cls(rows.grid, rows.in_order(_from_bytes(fractions, "fractions"), "fractions"), flags, values)
        return made._in([Frame.checked(None, up)] * len(made))

    def _in(self, frames: Sequence[Frame]) -> FlexibleDualGrid:
        """This one, which must be new, with the unit and the axis of each of its grids."""
        self._frames = list(frames)
        if len(set(frames)) == 1:
            self._grid._frame = frames[0]
        return self

    @property
    def grid(self) -> Grid:
        return self._grid

    @property
    def fractions(self) -> wp.array:
        """(N, 3) float32."""
        return self._fractions

    @property
    def crossed(self) -> wp.array:
        """(N, 3) bool."""
        return self._crossed

    @property
    def attributes(self) -> dict[str, wp.array]:
        """float32 values by name. Materials are `base_color` (N, 3), `metallic`, `roughness` and `alpha`."""
        return dict(self._attributes)

    @property
    def device(self) -> wp.Device:
        return self._grid.device

    def __len__(self) -> int:
        """The number of grids: 1 unless batched."""
        return len(self._grid)

    def __getitem__(self, index: int) -> FlexibleDualGrid:
        """One of a batch. It shares the batch's arrays."""
        grid = self._grid[whole_number(index, "index")]
        begin, end = self._grid._arrays.row_starts[index % len(self) :][:2]
        arrays = self._fractions, self._crossed, *self._attributes.values()
        fractions, crossed, *others = (each[begin:end] if end > begin else each.numpy()[:0] for each in arrays)
        member = FlexibleDualGrid(grid, fractions, crossed, dict(zip(self._attributes, others, strict=True)))
        return member._in([self._frames[index]])

    def to(self, device: DeviceLike) -> FlexibleDualGrid:
        return FlexibleDualGrid(self._grid.to(device), self._fractions, self._crossed, self._attributes)._in(
            self._frames
        )

    def surface(self, split_weight: ArrayLike | None = None) -> Mesh | list[Mesh]:
        """A mesh with each cell's vertex, in row order, or a list for a batch. Its vertices pass gradients back.

        Faces are turned to the air. If some still show their backs, as on a sheet, its material is double-sided.
        Base colours become vertex colours.

        Args:
            split_weight: (N,) or (N, 1). A quad is cut along the diagonal whose cells have the larger product, and by
                default along the one that bends it less.
        """
        from warpvdb._training.dual_grid.orientation import turn_outward  # encoding does not wait for its kernels

        meshes = [
            Mesh._of(each)._in(frame) for each, frame in zip(self._decoded(split_weight), self._frames, strict=True)
        ]
        for mesh in meshes:
            if turn_outward(mesh._arrays):
                both_sides = Material(alpha_mode=self._alpha_mode, double_sided=True)
                mesh._look = Appearance(materials=(both_sides,), face_materials=np.zeros(mesh.num_faces, np.int32))
        if "base_color" in self._attributes and self._attributes["base_color"].shape[1:] == (3,):
            from warpvdb._texture.paint import vertex_colors

            colors = vertex_colors(self._attributes)
            starts = self._grid._arrays.row_starts
            for mesh, begin in zip(meshes, starts, strict=False):
                mesh._attributes = {"color": colors[begin : begin + mesh.num_vertices]} if mesh.num_vertices else {}
        return meshes if self._grid.batched else meshes[0]

    @property
    def _alpha_mode(self) -> Literal["opaque", "blend"]:
        is_clear = "alpha" in self._attributes and self._attributes["alpha"].numpy().min(initial=1) < NEARLY_OPAQUE
        return "blend" if is_clear else "opaque"

    def _decoded(self, split_weight: ArrayLike | None) -> list[TriangleMesh]:
        weights = None
        if split_weight is not None:
            shape = (self._grid.num_voxels, 1)[: min(max(view(split_weight, "split_weight").ndim, 1), 2)]
            weights = as_array(split_weight, "split_weight", wp.float32, self.device, shape).flatten()
        return decode(self._grid._arrays, self._fractions, self._crossed, weights)

    def save(
        self, path: PathLike, *, chunk_size: int = 256, compression: Literal["lzma", "deflate", "none"] = "deflate"
    ) -> None:
        """Write a .vxz file, whole or not at all. Fractions and attributes become bytes, rounded down.

        A shape that is known to have another axis up is turned so that z is, as TRELLIS.2 has it.
        "lzma" makes a file about 7% smaller than "deflate" does, and takes five times as long.
        """
        if (path := as_path(path)).suffix.lower() != ".vxz":
            raise InputError(f"{quoted(path)} does not end in .vxz; for a mesh file, save `.surface()`")
        if len(self) != 1:
            raise InputError(f"a .vxz file holds one grid, and this is a batch of {len(self):,}; save each of them")
        if taken := set(self._attributes) & {*_SHAPE_NAMES, *vxz.RESERVED_NAMES}:
            raise InputError(f"a .vxz file keeps the name {taken.pop()!r} for itself; rename that attribute")
        side = int(one_of(chunk_size, "chunk_size", vxz.CHUNK_SIZES))
        one_of(compression, "compression", vxz.WRITTEN_COMPRESSIONS)
        require_room_to_save(self._grid.num_voxels)
        frame = self._frames[0]
        chunks, widths, (size, origin) = make_streams(
            self._grid._leaves,
            self._fractions,
            self._crossed,
            self._attributes,
            Placement(self._grid._voxel_size[0], self._grid._origin[0]),
            frame.turn_to(VXZ),
            side,
        )
        upright = frame._replace(up=frame.up and "z")
        with whole_file(path) as file:
            vxz.write(file, chunks, widths, (size.tolist(), origin.tolist()), upright, side, compression)

    def preview(
        self,
        path: PathLike | None = None,
        size: int = _defaults.PREVIEW_SIZE,
        *,
        view: ArrayLike | None = None,
        up: Literal["x", "y", "z"] | None = None,
        box: ArrayLike | Mesh | None = None,
    ) -> Image:
        """A picture of the surface, or of a batch's first. The options are those of `Mesh.preview`."""
        surface = cast(Mesh, (self[0] if self._grid.batched else self).surface())
        return surface._picture(path, size, view, up, box, None, _defaults.PREVIEW_BACKGROUND, two_sided=True)

    def __repr__(self) -> str:
        batch = f", a batch of {len(self):,}" * self._grid.batched
        return f"FlexibleDualGrid({self._grid.num_voxels:,} voxels{batch}, on {self.device})"

    def __reduce__(self) -> tuple[object, ...]:
        attributes = {name: values.numpy() for name, values in self._attributes.items()}
        arguments = self._grid, self._fractions.numpy(), self._crossed.numpy(), attributes
        return FlexibleDualGrid, arguments, [tuple(frame) for frame in self._frames]

    def __setstate__(self, frames: list[tuple[float | None, Up | None]]) -> None:
        self._in([Frame(*each) for each in frames])


def expected_cells(mesh: Mesh, box: np.ndarray, voxel_size: float) -> int:
    """About how many a fine grid will have, from the shadows of the faces in the box; 0 for a coarse one."""
    if np.ptp(box, axis=0).max() <= _WORTH_MEASURING * voxel_size:
        return 0
    vertices, faces = mesh.numpy()
    inside = ((vertices > box[0] - voxel_size) & (vertices < box[1] + voxel_size)).all(axis=1)
    a, b, c = (vertices[corner] / voxel_size for corner in faces[inside[faces].all(axis=1)].T)
    return int(np.abs(np.cross(b - a, c - a)).sum() / 2)


def require_room_to_save(cells: int) -> None:
    if cells > MAX_VXZ_VOXELS:
        raise LimitError(
            f"a .vxz file would have about {cells:,} voxels and the limit is {MAX_VXZ_VOXELS:,}; use a lower resolution"
        )
    require_host_memory(cells * _SAVING_BYTES, "saving this many voxels")


def _from_bytes(values: ArrayLike, name: str) -> ArrayLike:
    given = view(values, name)
    if given.dtype not in (np.uint8, wp.uint8):
        return values
    return (given.numpy() if isinstance(given, wp.array) else given) / np.float32(255)


def load_vxz(path: Path, device: wp.Device, resolution: int | None) -> FlexibleDualGrid:
    content = read_bytes(path)
    with reading(path):
        ijk, columns, placement, frame = vars(vxz.read(content)).values()
        if placement is None or resolution is not None:
            size = 1 / (resolution or _likely_resolution(ijk))
            placement = size, size / 2 - 0.5
            frame = frame._replace(unit=None)
        grid = Grid.from_ijk(ijk, *placement, device=device)
        if grid.num_voxels != len(ijk):
            raise InputError("it is damaged: two of its chunks hold the same voxels")
        order = np.empty(len(ijk), np.int64)
        order[grid.index_of(ijk).numpy()] = np.arange(len(ijk))
        values = {name: each[order] / np.float32(255) for name, each in columns.items() if name != "intersected"}
        fractions = values.pop("vertices", values.pop("dual_vertices", None))
        if fractions is None or "intersected" not in columns:
            _log.warning("warpvdb: %s holds attributes but no shape, so its surface is empty", quoted(path))
            fractions = np.full((len(ijk), 3), 0.5)
            crossed = np.zeros((len(ijk), 3), bool)
        else:
            if vxz.BEYOND in values and values[vxz.BEYOND].shape == fractions.shape:
                fractions += values.pop(vxz.BEYOND) - np.float32(128 / 255)
            crossed = np.unpackbits(columns["intersected"][order, :1], axis=1, count=3, bitorder="little").astype(bool)
        attributes = {name: each[:, 0] if each.shape[1] == 1 else each for name, each in values.items()}
        return FlexibleDualGrid(grid._in(frame), fractions, crossed, attributes)


def _likely_resolution(ijk: np.ndarray) -> int:
    """The original's files do not say. A normalised shape spans its cube; for another we take a power of two."""
    highest = int(ijk.max(initial=0))
    spans = len(ijk) and ((ijk.min(axis=0) == 0) & (ijk.max(axis=0) == highest)).any()
    return highest + 1 if spans else 1 << highest.bit_length()
