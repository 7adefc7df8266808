"""`plot.tree`: a tree's nodes become cards, which are laid out and painted."""
