"""Hyperparameter search: `weald.tune`, its search spaces and its cross-validation."""
