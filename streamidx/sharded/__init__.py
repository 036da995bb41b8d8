"""One index over several Dask workers."""
