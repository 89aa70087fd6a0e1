"""Transforms that keep, leave out or split whole episodes."""
