"""`run`: many datasets from one file, each brought up to date."""
