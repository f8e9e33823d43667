"""Grid and field files in; NumPy arrays of leaves and values out. And back."""
