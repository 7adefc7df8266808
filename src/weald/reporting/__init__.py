"""Evaluate a model on held-out rows, and write its HTML report."""
