"""How a mesh looks at a point, and carrying that over to other meshes.

In: a `TriangleMesh` with its `Appearance` and attributes. Out: arrays of values on the device.
"""
