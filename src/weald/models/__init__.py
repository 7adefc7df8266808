"""Fitted models and their predictors. Nothing here knows how a model was trained."""
