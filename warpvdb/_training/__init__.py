"""Training data for shape generators: flexible dual grids, and points on and around a surface.

In: `TriangleMesh`es. Out: leaf tables and arrays on the device.
"""
