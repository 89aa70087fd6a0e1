"""What the keys of a recording stand for: the known spellings, and guesses at the rest."""
