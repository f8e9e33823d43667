"""Sets of voxels as sorted tables of 8³ leaves, in the order of NanoVDB (Museth 2021).

In: coordinates, points, triangles, dense masks, or other tables. Out: `Leaves`, a `SparseGrid` that places them in the
world, and row numbers for voxels. The dense flood fill and the hash table of integer keys are here too.
"""
