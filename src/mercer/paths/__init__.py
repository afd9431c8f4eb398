"""Related problems solved together: folds of one problem, and paths through values of C or λ."""
