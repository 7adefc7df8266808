"""Fitted ensembles of soft trees, and their predictor."""
