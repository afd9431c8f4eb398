"""Methods for Nyström's problem."""
