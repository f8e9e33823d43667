"""A bounding volume hierarchy over one mesh. `fit.py` is the way in.

In: a `TriangleMesh`, and (N, 3) points or rays. Out: closest points, ray hits, winding numbers and inside tests, as
arrays in the order of the queries.
"""
