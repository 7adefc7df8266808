"""Batches of Gaussian mixtures, which a model feeds with components a block of rows at a time."""
