"""Named sets of samples: our own, and those that Dora's and Hunyuan3D 2.1's loaders read."""

import numpy as np
import warp as wp

from warpvdb._mesh.measures import center_and_size, in_unit_cube
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._training.points import padded_box
from warpvdb._training.sampler import Sampler

wp.set_module_options(FORWARD_ONLY)

Samples = dict[str, wp.array]
_CUBE = np.array([[-1.05] * 3, [1.05] * 3])  # both projects draw their uniform points here


@wp.kernel
def _join(first: int, left: wp.array2d[float], right: wp.array2d[float], sign: float, table: wp.array2d[float]) -> None:
    row = first + wp.tid()
    for column in range(left.shape[1]):
        table[row, column] = left[row, column]
    for column in range(right.shape[1]):
        table[row, left.shape[1] + column] = sign * right[row, column]


@wp.kernel
def _to_half(first: int, values: wp.array[float], sign: float, halves: wp.array[wp.float16]) -> None:
    """The values are rounded where they stand too."""
    i = first + wp.tid()
    halves[i] = wp.float16(sign * values[i])
    values[i] = sign * float(halves[i])


def _joined(left: wp.array, right: wp.array, sign: float = 1.0) -> wp.array:
    table = empty((left.shape[0], left.shape[1] + right.shape[1]), wp.float32, left.device)
    launch(_join, left.shape[0], left.device, left, right, sign, table)
    return table


def _halved(values: wp.array, sign: float = 1.0) -> wp.array:
    halves = empty(tuple(values.shape), wp.float16, values.device)
    launch(_to_half, values.size, values.device, values.flatten(), sign, halves.flatten(), grain=1 << 15)
    return halves


def _default(sampler: Sampler, longest: float, box: np.ndarray) -> Samples:
    on_surface, on_creases = sampler.on_surface(100_000), sampler.on_creases(32_768, 30)
    oriented = {"surface": on_surface, "edge": on_creases, "farthest": sampler.spread(on_surface, 8192)}
    samples = {
        f"{name}_{kind}": pair[k] for name, pair in oriented.items() for k, kind in enumerate(("points", "normals"))
    }
    for name, points in (
        ("near", sampler.around(on_surface[0], [(100_000, 0.0025 * longest), (100_000, 0.025 * longest)], 0, box)),
        ("uniform", sampler.around(on_surface[0], [], 100_000, box)),
    ):
        samples |= {f"{name}_points": points, f"{name}_distances": sampler.distances(points).flatten()}
    return samples


def _dora(sampler: Sampler) -> Samples:
    count, many = 32_768, 200_000  # the loader expects exactly 400,000 near points before the uniform ones
    sharp = sampler.spread(sampler.on_creases(4 * count, 15), count)
    near_sharp = sampler.around(sharp[0], [(count, spread) for spread in (0.001, 0.005, 0.007, 0.01)], 0, _CUBE)
    on_surface = sampler.on_surface(many)
    others = sampler.around(on_surface[0], [(many, 0.001), (many, 0.005)], many, _CUBE)
    return {
        "fps_sharp_surface": _joined(*sharp).reshape((count, 1, 6)),
        "sharp_near_surface": _joined(near_sharp, sampler.distances(near_sharp), -1.0),
        "fps_coarse_surface": _joined(*sampler.spread(on_surface, count)).reshape((count, 1, 6)),
        "rand_points": _joined(others, sampler.distances(others), -1.0),
    }


def _hunyuan3d(sampler: Sampler) -> Samples:
    count = 124_928
    on_surface, sharp = sampler.on_surface(count), sampler.on_creases(count, 20)
    sixths = [(count // 6, spread) for spread in (0.001, 0.003, 0.06, 0.01, 0.02)] + [(count - count // 6 * 5, 0.04)]
    samples = {"random_surface": _halved(_joined(*on_surface)), "sharp_surface": _halved(_joined(*sharp))}
    for name, points in (
        ("vol", sampler.around(sharp[0], [], 2 * count, _CUBE)),
        ("random_near", sampler.around(on_surface[0], [(count, 0.005), (count, 0.05)], 0, _CUBE)),
        ("sharp_near", sampler.around(sharp[0], sixths, 0, _CUBE)),
    ):
        # Half floats are as coarse as the finest noise, so the labels are those of the rounded points.
        samples[f"{name}_points"] = _halved(points)
        samples[f"{name}_label"] = _halved(sampler.distances(points).flatten(), -1.0)
    return samples


def frame_of(box: np.ndarray) -> np.ndarray:
    """The 4×4 matrix from the frame of the two projects, in which a box spans −1 to 1, back to the world."""
    center, size = center_and_size(box)
    back = np.diag([size / 2, size / 2, size / 2, 1.0])
    back[:3, 3] = center
    return back


def draw_layout(
    layout: str,
    bounds: np.ndarray,
    source: TriangleMesh,
    surface: TriangleMesh,
    box: np.ndarray | None,
    voxel: float,
    offset: float,
    seed: int,
) -> Samples:
    """`source` has the creases. `box` stands in for the input's `bounds`."""
    own = bounds if box is None else box
    if layout == "default":
        sampler = Sampler(source, surface, voxel, offset, seed)
        return _default(sampler, center_and_size(own)[1], padded_box(surface.bounds) if box is None else box)
    back = frame_of(own)
    scale, middle = float(back[0, 0]), back[:3, 3]
    half = np.array([middle - scale / 2, middle + scale / 2])  # the box that becomes the unit cube
    source, surface = (TriangleMesh(in_unit_cube(each.vertices, half)[0], each.faces) for each in (source, surface))
    sampler = Sampler(source, surface, voxel / scale, offset / scale, seed)
    return _dora(sampler) if layout == "dora" else _hunyuan3d(sampler)
