"""Parse numbers, dates and durations from text, as people and programs write them."""
