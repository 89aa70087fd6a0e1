"""Sources of causal contexts, and drawing from them."""
