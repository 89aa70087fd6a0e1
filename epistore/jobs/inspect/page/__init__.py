"""The page of `view`, which `inspect --html` also writes as one file."""
