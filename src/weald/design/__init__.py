"""Inverse design and Bayesian optimisation: search a model's inputs for a wanted result."""
