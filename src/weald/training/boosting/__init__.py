"""Gradient boosting on histograms. `fitting.fit_booster` is the way in."""
