"""Reading what users pass: parameters, tables, labels, categories and Dask collections."""
