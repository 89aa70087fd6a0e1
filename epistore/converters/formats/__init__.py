"""One module or folder for each `--format`, with its options."""
