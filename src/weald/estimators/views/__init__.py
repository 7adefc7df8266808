"""Read-only views of fitted trees, behind the attributes `tree_`, `gates_` and `leaves_`."""
