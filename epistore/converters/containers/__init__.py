"""How bytes are read. Nothing here knows what an episode is."""
