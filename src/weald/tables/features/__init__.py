"""Turn a table's columns into the features that models read."""
