"""What a conversion says of its store."""
