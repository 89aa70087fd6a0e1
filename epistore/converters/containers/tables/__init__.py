"""CSV, parquet and Arrow."""
