"""The one way in: from what the user named to a source."""
