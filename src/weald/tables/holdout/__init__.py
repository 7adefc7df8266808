"""Choose the held-out rows: validation splits and folds that keep groups whole."""
