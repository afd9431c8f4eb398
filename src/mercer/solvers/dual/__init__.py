"""Methods for the dual quadratic program."""
