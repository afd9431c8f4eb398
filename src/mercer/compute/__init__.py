"""Vector primitives, tiles and threads. Nothing here knows about machine learning."""
