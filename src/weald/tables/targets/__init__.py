"""Read y: classes, numbers, gaps and censored values, and the values that a target can take."""
