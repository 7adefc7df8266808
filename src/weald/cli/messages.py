"""What the commands say."""

import sys


def tell(message: str) -> None:
    print(f"weald: {message}", file=sys.stderr)


def printable(text: object) -> str:
    """Spell out control characters, so that a file's text cannot steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("s") else "s")
