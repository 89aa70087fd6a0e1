"""What the commands do. Joins the formats to the store."""
