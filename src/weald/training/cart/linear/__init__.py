"""Affine leaves and oblique splits: what a tree gains from sums of its numeric columns."""
