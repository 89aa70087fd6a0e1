"""Turning the rows of fields into the vectors of a batch."""
