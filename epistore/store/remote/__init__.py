"""Stores and sources in object storage, through obstore."""
