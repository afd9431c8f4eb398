"""Model files: a fitted model as JSON and arrays, which load without running code."""
