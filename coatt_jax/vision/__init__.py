"""The public names for photos, backbones and stored features."""
