"""The scikit-learn classes: each checks its parameters, trains, and keeps the `Model`."""
