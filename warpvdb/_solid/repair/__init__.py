"""What the input lacks: caps over its holes, seals in its leaks, and a skin around what is too thin to sample."""
