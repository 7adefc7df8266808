"""Shapley values: how much of each answer is owed to each column."""
