"""Tasks on Dask frames."""
