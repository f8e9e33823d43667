"""Pictures, drawn without a display.

In: a `TriangleMesh`, `SparseGrid` or `SparseField`, with a `Canvas` and a `Camera`. Out: a PIL image, and a PNG file.
"""
