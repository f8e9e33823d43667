"""The values that a batch of surfaces was marched from, as the kernels that refine those surfaces read them."""

import warp as wp

from warpvdb._grid.leaves import LeafView, find_row
from warpvdb._surface.marching import edge_start, edge_step

_STRIDE = wp.constant(0.8)  # voxels; under one, so that no layer of samples is passed over
_BAND = wp.constant(1.5)  # voxels from a surface; a sample that is farther and missing is deep inside


@wp.struct
class Samples:
    leaves: LeafView
    values: wp.array[float]
    iso: float
    edges: wp.array[wp.vec4i]  # of the contour's vertices
    sources: wp.array2d[int]  # for each surface, its grid, and what turns its vertices' numbers into the contour's


@wp.func
def edge_of(samples: Samples, mesh: int, vertex: int) -> wp.vec4i:
    """For a vertex of marching cubes, before any is added."""
    return samples.edges[vertex + samples.sources[mesh, 1]]


@wp.func
def end_values(samples: Samples, mesh: int, edge: wp.vec4i) -> wp.vec2:
    near = find_row(samples.leaves, samples.sources[mesh, 0], edge_start(edge))
    far = find_row(samples.leaves, samples.sources[mesh, 0], edge_start(edge) + edge_step(edge))
    return wp.vec2(samples.values[int(near)] - samples.iso, samples.values[int(far)] - samples.iso)


@wp.func
def depth_behind(
    samples: Samples, mesh: int, voxel_size: float, point: wp.vec3, inward: wp.vec3, nearest: float, farthest: float
) -> float:
    """About how many voxels behind an inner point the air begins, or infinity. The values must be distances."""
    along = float(nearest)
    while along < farthest + 1.0:
        spot = point + inward * along
        ijk = wp.vec3i(int(wp.rint(spot[0])), int(wp.rint(spot[1])), int(wp.rint(spot[2])))
        row = find_row(samples.leaves, samples.sources[mesh, 0], ijk)
        if row >= wp.int64(0):
            height = wp.dot(wp.vec3(ijk) - point, inward)
            outside = samples.values[int(row)] / voxel_size
            if outside >= 0.0 and height > 0.0:
                return wp.where(height - outside < farthest, wp.max(height - outside, 0.0), wp.inf)
        elif along > _BAND:
            return wp.inf
        along += _STRIDE
    return wp.inf
