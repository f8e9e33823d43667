"""Mesh files and trimesh's objects in; NumPy arrays of vertices, faces and colours out. And back."""
