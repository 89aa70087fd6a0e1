"""Tokenized conversations as parquet, for Hugging Face's `datasets` and TRL's trainers."""
