"""Nyström's method: the problem in which h lies in the span of m centres, on blocks of rows."""
