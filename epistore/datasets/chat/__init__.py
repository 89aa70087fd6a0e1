"""Conversations and preference pairs, in NeMo-RL's convention."""
