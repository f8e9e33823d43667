"""From a batch of marching cubes surfaces to sharp and fitted ones. Each gets what it would get alone."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._bvh.joining import join
from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.loading import CompilingAhead
from warpvdb._runtime.memory import upload_int32
from warpvdb._runtime.structs import make
from warpvdb._surface.balancing import balance
from warpvdb._surface.draft import Draft
from warpvdb._surface.drawing import draw
from warpvdb._surface.fans import find_fans
from warpvdb._surface.guide import Guide, build_guide
from warpvdb._surface.marching import Contour
from warpvdb._surface.polishing import polish
from warpvdb._surface.samples import Samples
from warpvdb._surface.sharp import Vertices, sharpen
from warpvdb._surface.tangents import tangents_from_triangles, tangents_from_values
from warpvdb._surface.thin_zone import find_thin_zone

_STEPS_BACK = 5
_SHARP_MODULES = "crossings", "sharp", "draft"
_FITTING_MODULES = "polishing", "tips", "drawing"


class Marched(NamedTuple):
    grid: SparseGrid
    values: wp.array
    iso: float
    contour: Contour


class Member(NamedTuple):
    """One surface that is to be refined."""

    grid: int
    mesh: TriangleMesh
    guide: TriangleMesh | None
    has_thin_parts: bool


def refine(marched: Marched, members: Sequence[Member], method: str | None) -> list[TriangleMesh]:
    """`method` is that of `extract_surface`. All the members have a guide, or none has."""
    device = marched.grid.device
    guides = [member.guide for member in members if member.guide is not None]
    has_thin_parts = any(member.has_thin_parts for member in members)
    fits = bool(guides) and (method == "fitted" or has_thin_parts)
    modules = _FITTING_MODULES * fits + _SHARP_MODULES
    with CompilingAhead([f"{__package__}.{name}" for name in modules], device):
        guide = build_guide(guides) if guides else make(Guide)
        samples = _samples_of(marched, members)
        thin = upload_int32(np.array([member.has_thin_parts for member in members]), device)
        draft, vertices = _sharp_draft(marched.grid, members, samples, guide, thin if fits else None, method)
        if fits:
            draw(draft, vertices, guide, samples)
        draft.retreat(vertices.safe, vertices.moved, _STEPS_BACK)
        if fits:
            polish(draft, vertices, guide)
        if fits and has_thin_parts:
            balance(draft, vertices, guide, thin)
        return draft.joined.meshes()


def _samples_of(marched: Marched, members: Sequence[Member]) -> Samples:
    starts = accumulate((member.mesh.num_vertices for member in members), initial=0)
    marched_starts = marched.contour.vertex_starts
    rows = [(each.grid, marched_starts[each.grid] - start) for each, start in zip(members, starts, strict=False)]
    return make(
        Samples,
        leaves=marched.grid.leaves.view,
        values=marched.values.contiguous(),
        iso=marched.iso,
        edges=marched.contour.edges,
        sources=upload_int32(np.array(rows), marched.grid.device),
    )


def _sharp_draft(
    grid: SparseGrid,
    members: Sequence[Member],
    samples: Samples,
    guide: Guide,
    thin: wp.array | None,
    method: str | None,
) -> tuple[Draft, Vertices]:
    """A function of its own, so that the surface's first form is freed early."""
    grids = [member.grid for member in members]
    joined, _ = join([member.mesh for member in members], grid.origin[grids], grid.voxel_size[grids])
    fans = find_fans(joined.points, joined.faces)
    zone = None
    if thin is not None and method != "fitted":
        zone = find_thin_zone(joined, fans, guide, samples, thin)
    if members[0].guide is None:
        tangents = tangents_from_values(joined, samples, grid.leaves)
    else:
        tangents = tangents_from_triangles(joined, samples, guide, zone if method is None else None)
    return sharpen(joined, fans, tangents, guide, zone)
