"""Mercer: fast, certified kernel machines."""
