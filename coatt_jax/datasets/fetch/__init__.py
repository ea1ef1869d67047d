"""Downloads, archives and the folders that they fill."""
