"""Fit a `Network`: an additive model, a perceptron, or a Gaussian process."""
