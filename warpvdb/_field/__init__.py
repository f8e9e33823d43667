"""Values on the voxels of a grid."""
