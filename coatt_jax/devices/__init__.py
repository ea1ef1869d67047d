"""Where and how arrays are computed: hosts, the mesh and precision."""
