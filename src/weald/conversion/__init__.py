"""Convert the tree models of LightGBM, XGBoost, CatBoost and scikit-learn to weald's own."""
