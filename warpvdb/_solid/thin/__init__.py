"""What is too thin for the samples: finding it, and giving it a skin."""
