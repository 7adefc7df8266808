"""Decision trees for real tables."""
