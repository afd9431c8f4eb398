"""Methods for a quadratic program whose kernel is linear. They work on the weights w, at a cost linear in the rows."""
