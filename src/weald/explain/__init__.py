"""Explain a fitted model: SHAP values, importances, partial dependence, rules, distillation."""
