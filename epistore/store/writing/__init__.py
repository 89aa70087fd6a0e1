"""Making files and stores appear whole, and clearing what is left behind."""
