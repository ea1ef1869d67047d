"""The modern model: co-attention that starts from pretrained towers."""
