"""`transform=`: a function of the caller's, run on every episode."""
