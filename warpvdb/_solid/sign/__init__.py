"""Patches and binned triangles in; out come masks of the samples that are inside."""
