"""The score to expect on new rows: held-out predictions, an interval, a baseline and a permutation test."""

from mercer.validation.report import Validation, validate

__all__ = ["Validation", "validate"]
