"""LIBSVM's model files, read and written."""
