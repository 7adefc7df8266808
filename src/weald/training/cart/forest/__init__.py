"""Fitting a forest: sampling, threads, Dask and held-out rows. One tree is a forest of one."""
