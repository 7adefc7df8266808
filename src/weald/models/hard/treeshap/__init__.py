"""TreeSHAP: exact SHAP values of axis-parallel hard trees."""
