"""One object for each encoding."""
