"""Convex parts that cover the solids of sound meshes.

Planes cut each solid into pieces, and a part is a hull around one piece. So the parts cover the solid whatever the
planes are, and the search only decides how far they reach beyond it.

`decompose` runs the rounds. In each, `samples` finds a piece's pockets, `cuts` proposes planes and `concavity` prices
them, `fragments` cuts the surface, `hulls` wraps the halves, `capping` keeps those hulls within the limits, and `reach`
measures their error against `solids`. `merging` then joins parts that need not be apart. A round's launches take all
pieces of all meshes.

In: sound `TriangleMesh`es. Out: NumPy vertices and faces. In between, each mesh lies in its own cube from -1 to 1.
"""
