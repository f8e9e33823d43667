"""File formats, with a file or folder for each. No kernels run here.

In: a path or a file's bytes. Out: NumPy arrays, as `MeshData` for meshes and `Batch` for grids and fields. Writers go
the other way.
"""
