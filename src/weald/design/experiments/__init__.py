"""Plan experiments: a first design, and each next batch."""
