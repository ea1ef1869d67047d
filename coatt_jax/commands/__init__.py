"""The command line: its flags, and which job each command starts."""
