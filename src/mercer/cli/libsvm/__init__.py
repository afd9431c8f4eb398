"""`mercer-svm-train`, `mercer-svm-predict` and `mercer-svm-scale`: LIBSVM's tools, flag for flag."""
