"""Gradient boosting on histograms. `fitting.Fit` is the way in."""
