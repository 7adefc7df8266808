"""Export hard trees as text and as rules."""
