"""Binned triangles and some samples in; out come the distances between them, in voxels."""
