"""Networks that act on observations directly: cloned agents, and encoders for RL."""
