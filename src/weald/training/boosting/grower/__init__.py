"""Growing one boosted tree. `tree_grower.TreeGrower` is the entry point, and `grow` the kernel."""
