"""How a mesh looks at a point, and carrying that over to other meshes: to their vertices, or into textures.

In: a `TriangleMesh` with its `Appearance` and attributes. Out: attributes, or an `Appearance`, for the other mesh.
"""
