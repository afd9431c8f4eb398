"""Reading data files: LIBSVM text and tables."""
