"""`--dry_run`: what a run would need. Nothing here uses the network or writes a file."""
