"""Fit a model's probabilities or intervals to held-out rows. `calibrate` is the way in."""
