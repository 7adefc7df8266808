"""Noise models: how a regressor's targets scatter around its predictions."""
