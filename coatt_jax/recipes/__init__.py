"""What differs between the papers' recipe and the grounded one, behind three hooks."""
