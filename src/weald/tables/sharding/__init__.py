"""Tables whose rows are divided among the workers of a cluster."""
