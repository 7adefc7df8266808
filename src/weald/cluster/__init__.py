"""Dask support: fitting on a cluster's workers, and lazy predictions for Dask collections."""
