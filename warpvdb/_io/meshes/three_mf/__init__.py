"""3MF, with the project files of PrusaSlicer, Bambu Studio and OrcaSlicer."""
