"""How well a model does, and the page that says so."""
