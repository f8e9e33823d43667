"""Pictures of meshes, grids and fields, drawn without a display."""
