"""The warm processes that take runs from a study, a search or a reproduction, here or on Dask."""
