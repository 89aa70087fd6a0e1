"""Memory maps, buffers, shared memory and threads for the read path."""
