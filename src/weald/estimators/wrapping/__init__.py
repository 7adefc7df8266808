"""Helpers for code that takes any estimator, weald's or scikit-learn's, and fits clones of it."""
