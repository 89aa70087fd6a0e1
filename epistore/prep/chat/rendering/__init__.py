"""From messages to text and tokens, under any chat template."""
