"""From what users pass to arrays: tables, labels, categories, parameters and Dask."""
