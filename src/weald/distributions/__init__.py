"""Predictive distributions: `Mixture`, a batch of Gaussian mixtures, and its numerics."""
