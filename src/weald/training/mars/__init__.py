"""MARS: products of hinges, added in pairs and then pruned by generalised cross-validation."""
