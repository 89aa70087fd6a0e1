"""`verify`: a store against its checksums, its invariants and its sources."""
