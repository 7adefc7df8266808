"""Learn the derived features of a fit."""
