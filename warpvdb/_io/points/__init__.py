"""Point cloud files: PLY, tables of text, and NumPy arrays."""
