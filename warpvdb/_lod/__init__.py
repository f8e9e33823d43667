"""Levels of detail: any model with fewer faces and its look kept. `_surface.simplify` does the collapses."""
