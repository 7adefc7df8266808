"""The training algorithms: boosting, CART and forests, soft trees, RuleFit and Auto.

Each builds a fitted `Model` of `weald.models`.
"""
