"""Kernels that put a node's rows in ordered bins. Each gap between bins is a candidate split."""
