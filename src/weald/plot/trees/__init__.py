"""Draw one tree: each node becomes a card, and the cards are laid out and rendered."""
