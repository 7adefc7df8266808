"""Where cards stand, in inches. Subtrees are pushed together until they nearly touch."""

from weald.plot.trees.cards import Card

SPLIT_WIDTH, END_WIDTH = 1.9, 1.15
_GAP = 0.1


def width_of(card: Card) -> float:
    return SPLIT_WIDTH if card.children else END_WIDTH


def arrange(root: Card) -> float:
    """Set each card's x, counted from the left edge, and return the whole width."""
    outline = _gather(root)
    left, right = min(x for x, _ in outline), max(x for _, x in outline)
    _settle(root, -left)
    return right - left


def _gather(card: Card) -> list[tuple[float, float]]:
    """Place the children about their parent. Return the subtree's two ends at each depth."""
    own = [(-width_of(card) / 2, width_of(card) / 2)]
    if not card.children:
        return own
    left, right = map(_gather, card.children)
    half = (_GAP + max(a[1] - b[0] for a, b in zip(left, right, strict=False))) / 2
    card.children[0].x, card.children[1].x = -half, half
    left, right = [(a - half, b - half) for a, b in left], [(a + half, b + half) for a, b in right]
    shared = [(a[0], b[1]) for a, b in zip(left, right, strict=False)]
    return own + shared + left[len(shared) :] + right[len(shared) :]


def _settle(card: Card, x: float) -> None:
    card.x = x
    for child in card.children:
        _settle(child, x + child.x)
