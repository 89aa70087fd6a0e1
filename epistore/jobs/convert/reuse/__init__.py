"""Whether a store that exists is the one that a conversion would make."""
