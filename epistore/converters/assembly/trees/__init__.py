"""Finding the episodes in a tree of arrays, such as an HDF5 file, that follows no known convention."""
