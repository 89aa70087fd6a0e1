"""Named arrays in HDF5 and Zarr."""
