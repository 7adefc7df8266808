"""Functions that say why a fitted estimator answers as it does."""
