"""From a point cloud to a solid. `reconstruct.py` lists the steps."""
