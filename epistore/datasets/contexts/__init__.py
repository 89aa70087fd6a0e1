"""Causal contexts, and the sources that they are drawn from."""
