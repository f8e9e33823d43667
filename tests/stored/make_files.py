"""Writes the .npz files that every later release must open. Run it once for each new version of the format."""

from pathlib import Path

import numpy as np

import warpvdb as wv
from warpvdb._io.volumes.numpy_files import NPZ_VERSION


def items():
    grid = wv.Grid.from_ijk([[0, 0, 0], [1, 2, 3], [7, 0, 8], [-9, 4096, 130]], (0.1, 0.2, 0.3), (1e7 + 0.1, 0, -2))
    batch = wv.Grid.concat([grid, wv.Grid.from_box(0), wv.Grid.from_box(2, -1, 0.5)])
    slab = wv.Grid.from_box((3, 3, 4), (0, 0, 6), 0.25)
    return {
        "grid": grid,
        "batch": wv.Field(batch, np.arange(24).reshape(12, 2), background=-1.5),
        "distances": wv.Field(slab, 0.25 * (slab.ijk().numpy()[:, 2] - 7.5), 0.5, "distance"),
    }


if __name__ == "__main__":
    for name, item in items().items():
        item.save(Path(__file__).with_name(f"{name}-{NPZ_VERSION}.npz"))
