"""The base classes of the estimators: what all have in common, and one base for each family."""
