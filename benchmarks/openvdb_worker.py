"""Runs in a Python that has OpenVDB: `python openvdb_worker.py IN.npz OUT.npz REPEATS`."""

import sys
import time

import numpy as np
import openvdb

given = np.load(sys.argv[1])
points, triangles = given["vertices"].astype(np.float32), given["faces"].astype(np.uint32)
transform, times = openvdb.createLinearTransform(float(given["voxel_size"])), []
for _ in range(int(sys.argv[3])):
    start = time.perf_counter()
    grid = openvdb.FloatGrid.createLevelSetFromPolygons(points, triangles, transform=transform, halfWidth=3.0)
    middle = time.perf_counter()
    vertices, quads = grid.convertToQuads()
    times.append((middle - start, time.perf_counter() - start))
faces = np.concatenate([quads[:, [2, 1, 0]], quads[:, [3, 2, 0]]]).reshape(-1, 3)  # its quads run clockwise
np.savez(sys.argv[2], vertices=vertices, faces=faces, seconds=np.median(times, axis=0))
