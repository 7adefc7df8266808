"""Which inputs give the result that is wanted."""
