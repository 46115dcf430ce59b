"""The same pipeline over a Dask cluster, whose workers each hold some of the baskets."""
