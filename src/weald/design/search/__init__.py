"""The inputs that a search may return, and the searches over them."""
