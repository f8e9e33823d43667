"""Triangle meshes on a device: intake, topology and measures."""
