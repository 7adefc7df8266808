"""Linear (affine) leaves, as in M5, and the arrays and algebra that oblique splits use too."""
