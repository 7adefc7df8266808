"""The compiled training step of a soft tree: its loss, its gradient and the Adam update."""
