"""`append`: add new recordings to a store, and keep what is finished of it."""
