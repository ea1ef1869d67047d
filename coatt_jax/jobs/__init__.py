"""Each job from start to end. The command line and the Python API both call these."""
