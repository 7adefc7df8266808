"""Growing one tree: the main kernel, its Python driver, pruning, and conversion to a model."""
