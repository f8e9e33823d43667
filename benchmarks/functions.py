"""From a function to a surface, beside Warp's sparse marching cubes."""

from collections.abc import Callable, Iterator
from functools import partial

import warp as wp
import warp.geometry

import warpvdb as wv
from benchmarks import harness
from benchmarks.harness import Row

SHAPES = ("ball", "ring", "washer")
_LOGITS_PER_UNIT = 40.0


@wp.kernel
def _distances(points: wp.array[wp.vec3], shape: int, scale: float, values: wp.array[float]) -> None:
    p = points[wp.tid()]
    around = wp.length(wp.vec2(p[0], p[1])) - 0.65
    distance = wp.length(p) - 0.9
    if shape == 1:
        distance = wp.length(wp.vec2(around, p[2])) - 0.25
    if shape == 2:
        distance = wp.max(wp.abs(around) - 0.25, wp.abs(p[2] - 0.0131) - 0.003)
    values[wp.tid()] = scale * distance


class _Function:
    """It counts the points that it is asked about."""

    def __init__(self, shape: int, scale: float) -> None:
        self.shape = shape
        self.scale = scale
        self.points = 0

    def __call__(self, points: wp.array) -> wp.array:
        self.points += len(points)
        values = wp.empty(len(points), wp.float32, device=points.device)
        rows = points.view(wp.vec3) if points.ndim == 2 else points
        wp.launch(_distances, len(points), [rows, self.shape, self.scale, values], device=points.device)
        return values


def ours(function: _Function, resolution: int) -> int:
    return wv.Field.from_function(function, (-1, 1), resolution).surface().num_faces


def warps(function: _Function, resolution: int) -> int:
    samples = [resolution + 1] * 3
    return len(warp.geometry.sparse_marching_cubes(function, *samples, lower=(-1, -1, -1), upper=(1, 1, 1))[1]) // 3


def rows(resolution: int) -> Iterator[Row]:
    tools: dict[str, Callable[[_Function, int], int]] = {"warpvdb": ours, "Warp": warps}
    cases = [(name, shape, 1.0) for shape, name in enumerate(SHAPES)] + [("ring, as logits", 1, _LOGITS_PER_UNIT)]
    for name, shape, scale in cases:
        row: Row = {"shape": name}
        for tool, extract in tools.items():
            function = _Function(shape, scale)
            row[f"{tool} faces"] = extract(function, resolution)
            row[f"{tool} % asked"] = 100 * function.points / (resolution + 1) ** 3
            row[f"{tool} ms"] = harness.milliseconds(partial(extract, function, resolution))
        yield row


def main() -> None:
    chosen = harness.options(__doc__)
    resolution = 64 if chosen.quick else 512
    method = (
        f"`Field.from_function(...).surface()` and Warp's `sparse_marching_cubes`, at resolution {resolution}. The "
        "function is one cheap kernel, so the time is nearly all the tool's own. The share is of the dense samples. "
        "Warp keeps its default Lipschitz bound of 1, which logits break."
    )
    harness.report(chosen, "functions", "From a function", method, list(rows(resolution)))


if __name__ == "__main__":
    main()
