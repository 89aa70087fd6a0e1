"""From rows of text to tokenized items. The tokenizer is the caller's."""
