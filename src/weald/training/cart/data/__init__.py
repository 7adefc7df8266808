"""The training rows as the tree grower reads them: features as ranks, targets in standard units."""
