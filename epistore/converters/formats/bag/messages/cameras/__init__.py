"""Messages as frames: raw, compressed one by one, or packets of a video."""
