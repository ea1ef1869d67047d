"""From examples and stored features to batches on the devices."""
