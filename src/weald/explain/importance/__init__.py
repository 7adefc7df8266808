"""Feature importances, from the splits or by permutation."""
