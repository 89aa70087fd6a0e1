"""`convert`: plan, write and commit a store."""
