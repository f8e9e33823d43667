"""NanoVDB files, and the grids in them or in a `wp.Volume`."""
