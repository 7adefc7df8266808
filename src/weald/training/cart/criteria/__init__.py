"""Kernels for the impurity criteria: a node's value and impurity, and the gain of each cut."""
