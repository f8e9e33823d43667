"""Exact repair: a sound mesh that keeps the input's own triangles. `ladder.py` lists the steps."""
