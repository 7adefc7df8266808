"""Split finding: gradient histograms, the gain of a split, and the search for the best split."""
