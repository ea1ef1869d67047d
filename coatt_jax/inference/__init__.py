"""The saved model, prediction and evaluation."""
