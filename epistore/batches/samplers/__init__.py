"""The orders in which items are drawn, and how ranks share them."""
