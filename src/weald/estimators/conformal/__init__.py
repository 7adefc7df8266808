"""Conformal prediction around any estimator."""
