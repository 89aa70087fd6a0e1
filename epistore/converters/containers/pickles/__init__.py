"""Pickles and `torch.save` files, read without running their code."""
