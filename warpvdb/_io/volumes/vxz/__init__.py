"""TRELLIS.2's .vxz: voxels as an octree for each chunk, with bytes of attributes in the octree's order."""
