"""How near a surface is to its source: meshes in, numbers and warnings out."""
