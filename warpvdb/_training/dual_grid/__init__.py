"""The flexible dual grid of TRELLIS.2: a vertex in each cell, and a flag for each crossed edge.

Kernels work in cell units, in which cell `ijk` spans `ijk` to `ijk + 1`. A cell owns the edge along each axis that lies
at its high corner in the other two.
"""
