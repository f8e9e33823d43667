"""Triangles in; out come welded vertices, consistently oriented patches, and the boundary loops of those."""
