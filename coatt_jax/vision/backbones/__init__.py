"""Frozen image networks, as Flax modules that load PyTorch checkpoints."""
