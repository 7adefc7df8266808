"""Gradient boosting on histograms. `fitting.Fit` is the entry point.

From the outside in: `fitting` and `racing` choose the settings and the number of rounds, `booster`
adds one round at a time, `grower` grows one tree, and `splits` finds the tree's splits. They work
on the binned rows of `data`, and on the gradients of `losses`.
"""
