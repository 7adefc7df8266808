"""Kernels that find a node's best split, axis-aligned or oblique, and partition its rows."""
