"""Convex parts that cover a closed surface's solid.

A tree of planes cuts space into regions, and each part is the hull of the solid within one region. So the parts cover
the solid whatever the planes are, and the search only decides how much empty space they cover as well.

`points` prepares the surface, `concavity` prices a cut, `cuts` searches for planes, and `tree` decides which regions
are cut. `regions` and `hulls` make the parts. In: a closed `TriangleMesh`. Out: NumPy vertices and faces.
"""
