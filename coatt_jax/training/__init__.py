"""The loss, the step, the loop and its checkpoints."""
