"""The formats of offline RL: Minari's and D4RL's."""
