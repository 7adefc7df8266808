"""Conformal prediction: intervals and class sets with guaranteed coverage, for any estimator."""
