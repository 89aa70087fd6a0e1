"""`diff`: how two datasets differ."""
