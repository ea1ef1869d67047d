"""The feature store, and extraction into it."""
