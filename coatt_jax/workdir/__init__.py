"""What a run keeps: its claim, record, history, checkpoints and saved model."""
