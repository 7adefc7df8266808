"""Compression: prune an ensemble's trees to a budget of leaves, and refit the leaves together."""
