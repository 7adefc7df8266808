"""Values written as text: numbers, dates and durations, as people and programs spell them."""
