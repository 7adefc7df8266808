"""Additive models: a table for each feature and for a few pairs, fitted by cyclic boosting."""
