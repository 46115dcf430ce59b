"""The mining engine: the FP-tree, counting in it, and making rules."""
