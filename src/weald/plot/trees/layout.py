"""Lay out a tree's cards horizontally, in inches, with subtrees packed as close as they fit."""

from weald.plot.trees.cards import Card

SPLIT_WIDTH, LEAF_WIDTH = 1.9, 1.15
_GAP = 0.1


def width_of(card: Card) -> float:
    return SPLIT_WIDTH if card.children else LEAF_WIDTH


def arrange(root: Card) -> float:
    """Set each card's x, counted from the left edge, and return the whole width."""
    outline = _place_children(root)
    left, right = min(x for x, _ in outline), max(x for _, x in outline)
    _make_absolute(root, -left)
    return right - left


def _place_children(card: Card) -> list[tuple[float, float]]:
    """Place the children relative to their parent, and return the subtree's extent by depth."""
    own = [(-width_of(card) / 2, width_of(card) / 2)]
    if not card.children:
        return own
    left, right = map(_place_children, card.children)
    half = (_GAP + max(a[1] - b[0] for a, b in zip(left, right, strict=False))) / 2
    card.children[0].x, card.children[1].x = -half, half
    left, right = [(a - half, b - half) for a, b in left], [(a + half, b + half) for a, b in right]
    shared = [(a[0], b[1]) for a, b in zip(left, right, strict=False)]
    return own + shared + left[len(shared) :] + right[len(shared) :]


def _make_absolute(card: Card, x: float) -> None:
    """Put a card at x, and turn the relative positions below it into absolute ones."""
    card.x = x
    for child in card.children:
        _make_absolute(child, x + child.x)
