"""Pretrained image and text towers, one in each file, and their weights."""
