"""Dask collections in, and a fit on their workers or lazy answers out."""
