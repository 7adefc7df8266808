"""From what users bring to numbers: schemas, targets, weights, splits and bins."""
