"""Recognise the sign that makes a number a bound, as in <0.05 or ≥ 120."""

import re

_BELOW, _ABOVE, _STRICT = "<\uff1c≤≦⩽", ">\uff1e≥≧⩾", "<>\uff1c\uff1e"
SIGN = f"^'?[{_BELOW}{_ABOVE}]=? *"
"""A pattern for the start of a bound. A spreadsheet may put an apostrophe before text."""


def split_sign(word: str) -> tuple[str, str]:
    """Return a word's sign, which is "<", "<=", ">", ">=" or "", and the rest of the word."""
    if (found := re.match(SIGN, word)) is None:
        return "", word
    sign = found[0].strip("' ")
    return ("<" if sign[0] in _BELOW else ">") + "=" * (sign not in _STRICT), word[found.end() :]
