"""Isosurfaces. `extract.py` is the way in.

In: a `SparseGrid` with a value for each voxel, or a list of cells with their corners' values. Out: a manifold
`TriangleMesh` for each grid, by marching cubes, with sharp edges put back if asked.
"""
