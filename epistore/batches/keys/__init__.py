"""The parts of an item that options add or shape."""
