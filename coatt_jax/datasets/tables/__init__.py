"""Users' own files of questions. docs/reference/tables.md is the reference."""
