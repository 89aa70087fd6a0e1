"""Episodes from Python for the sources of contexts: held in memory, or produced by another process."""
