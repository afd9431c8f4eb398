"""Reading data files: LIBSVM text and tables. pandas is imported only once a table is opened."""
