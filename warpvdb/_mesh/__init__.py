"""Triangle meshes on a device.

In: vertex and face arrays. Out: a checked `TriangleMesh`, and from it adjacency, connected parts, mass properties,
surface samples and a simplified mesh.
"""
