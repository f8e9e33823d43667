"""From what sensors measure, point clouds and depth images, to distance fields."""
