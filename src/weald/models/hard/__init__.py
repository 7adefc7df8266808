"""Fitted ensembles of hard trees, and the kernels that predict with them."""
