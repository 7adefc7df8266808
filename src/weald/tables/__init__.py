"""Read users' tables, targets and weights as numbers, split their rows, and summarise them."""
