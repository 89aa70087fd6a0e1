"""Which rows make an item, and the order of the items."""
