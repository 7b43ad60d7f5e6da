"""Feeds a summary from files, data frames and Dask collections."""
