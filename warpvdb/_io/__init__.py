"""File formats, one module each. They take and give NumPy arrays, and know none of our classes."""
