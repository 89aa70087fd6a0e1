"""`demo`: small datasets, generated on the spot, converted and inspected."""
