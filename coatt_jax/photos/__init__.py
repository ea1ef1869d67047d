"""Photos without a network: decoding them, and telling which are copies of one another."""
