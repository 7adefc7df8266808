"""SHAP values: how much each column contributes to each prediction."""
