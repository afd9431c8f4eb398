"""The score to expect on new rows: held-out predictions, an interval, a baseline and a permutation test."""

from mercer.validation.report import Validation, validate
from mercer.validation.two_sample import TwoSampleResult, two_sample_test

__all__ = ["TwoSampleResult", "Validation", "two_sample_test", "validate"]
