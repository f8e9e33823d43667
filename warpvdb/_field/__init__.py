"""Values on the voxels of a grid.

In: a `SparseField`, with points, other voxels or another field. Out: samples and their gradients, a new `SparseField`
(moved, combined, offset or redistanced), NanoVDB bytes, or a file.
"""
