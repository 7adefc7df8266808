"""The learners. They fill in the fitted forms of `weald.models`."""
