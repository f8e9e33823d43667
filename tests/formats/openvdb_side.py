"""Run by the Python that has OpenVDB: `openvdb_side.py FOLDER` writes files there, then reports on every .vdb in it."""

import pickle
import sys
from pathlib import Path

import numpy as np
import openvdb as vdb


def write_files(folder):
    ball = vdb.createLevelSetSphere(4.0, (1.0, -2.0, 0.5), 0.2)
    ball.name = "ball"
    twin = ball.copy()  # shares the tree, so the file holds an instance
    twin.name = "twin"
    twin.transform = vdb.createLinearTransform([[0, 0, -0.2, 0], [0.3, 0, 0, 0], [0, 0.2, 0, 0], [1, 2, 3, 1]])
    half = ball.deepCopy()
    half.name, half.saveFloatAsHalf = "half", True

    fog = vdb.FloatGrid(0.25)
    fog.name = "fog"
    fog.fill((-20, -9, 3), (12, 20, 30), 0.75)  # makes active tiles
    fog.fill((40, 0, 0), (43, 3, 3), 9.0, False)  # inactive values of its own, in several styles
    for i in range(4):
        fog.fill((48, 0, i), (50, 8 * i, i), 2.0 + i, False)
    for x in (44, 51):
        fog.fill((x, 0, 0), (x, 30, 0), -1.0)
    fog.transform.postScale((1.0, 2.0, 0.5))
    fog.transform.postTranslate((0.1, 0.2, 0.3))
    mask = vdb.BoolGrid()
    mask.name = "mask"
    mask.fill((-17, 4090, 0), (9, 4110, 17), True)
    wind = vdb.Vec3SGrid()
    wind.name, wind.saveFloatAsHalf = "wind", True
    wind.fill((-9, 0, 0), (9, 9, 9), (1.0, -2.0, 0.5))
    vdb.write(str(folder / "theirs.vdb"), [ball, twin, half, fog, mask, wind])

    vdb.write(str(folder / "kinds.vdb"), list(grids_of_each_kind(ball)))
    seen = vdb.FloatGrid()
    seen.name, seen.transform = "seen", vdb.createFrustumTransform((0, 0, 0), (9, 9, 9), 0.5, 1.0)
    seen.fill((0, 0, 0), (1, 1, 1), 1.0)
    shared, tinted = seen.copy(), vdb.Vec3SGrid((1.0, 2.0, 3.0))
    shared.name, shared.transform, tinted.name = "shared", vdb.createLinearTransform(0.5), "tinted"
    vdb.write(str(folder / "refused" / "some.vdb"), [seen, tinted, shared, ball])

    for name, grid in {"huge": vdb.FloatGrid(), "turned": ball.deepCopy()}.items():
        if name == "huge":
            grid.fill((0, 0, 0), (8191, 8191, 8191), 1.0)
        else:
            grid.transform.preRotate(0.3, vdb.Axis.X)
        vdb.write(str(folder / "refused" / f"{name}.vdb"), [grid])


def grids_of_each_kind(ball):
    corners = np.indices((2, 2, 2)).reshape(3, -1).T.astype(np.float32) * 5 - 2.51
    sides = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]], np.uint32)
    for name, depth in {"deep": 0.8, "shallow": 0.15, "deep half": 0.75}.items():
        cube = vdb.FloatGrid.createLevelSetFromPolygons(
            corners, quads=sides, transform=vdb.createLinearTransform(0.1), exBandWidth=2.5, inBandWidth=10 * depth
        )
        cube.name, cube.saveFloatAsHalf = name, "half" in name
        yield cube
    smoke = ball.deepCopy()
    smoke.name, smoke.gridClass = "smoke", vdb.GridClass.FOG_VOLUME
    yield smoke
    flow = vdb.Vec3SGrid()
    flow.name, flow.gridClass, flow.vectorType = "flow", vdb.GridClass.STAGGERED, vdb.VectorType.COVARIANT
    flow["is_local_space"] = True
    flow.fill((0, 0, 0), (3, 3, 3), (1.0, 2.0, 3.0))
    yield flow


def describe(grid, probes):
    voxels, values = [], []
    for item in grid.citerOnValues():
        block = np.array(item.min) + np.indices(np.subtract(item.max, item.min) + 1).reshape(3, -1).T
        voxels += block.tolist()
        values += [item.value] * len(block)
    accessor, to_world = grid.getConstAccessor(), grid.transform.indexToWorld
    return {
        "centers": [to_world(voxel) for voxel in voxels],
        "values": values,
        "class": grid.gridClass,
        "metadata": dict(grid.metadata),
        "background": grid.background,
        "probes": [to_world(probe) for probe in probes],
        "probed": [accessor.getValue(probe) for probe in probes],
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if not (folder / "refused").exists():
        (folder / "refused").mkdir()
        write_files(folder)
    probes = np.random.default_rng(0).integers(-30, 30, (3000, 3)).tolist() + [
        [0, 0, z] for z in range(-11000, 11000, 61)
    ]
    files = {path.stem: vdb.readAll(str(path))[0] for path in folder.glob("*.vdb")}
    report = {stem: {grid.name: describe(grid, probes) for grid in grids} for stem, grids in files.items()}
    (folder / "report.pickle").write_bytes(pickle.dumps(report))
