"""Searching for the best parameters of an estimator."""
