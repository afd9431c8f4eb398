"""Methods for a smooth loss."""
