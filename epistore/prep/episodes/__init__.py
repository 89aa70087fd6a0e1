"""Choosing and labelling whole episodes."""
