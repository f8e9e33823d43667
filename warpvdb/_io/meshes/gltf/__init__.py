"""glTF 2, as .gltf or .glb."""
