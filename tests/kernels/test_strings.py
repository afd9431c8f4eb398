import numpy as np
import pandas as pd
import pytest

from mercer import SVC
from mercer.kernels import Spectrum


@pytest.mark.parametrize(
    "form", [list, tuple, np.array, pd.Series, pd.DataFrame, lambda texts: [text.encode() for text in texts]]
)
def test_counts_overlapping_substrings(form):
    # aaaa holds aa three times; "a  aA" holds "a ", "  ", " a" and "aA".
    expected = [[9, 3, 0, 0], [3, 2, 0, 0], [0, 0, 4, 0], [0, 0, 0, 0]]
    np.testing.assert_array_equal(Spectrum(2)(form(["aaaa", "aab", "a  aA", "a"])), expected)


def test_substrings_that_no_centre_has_still_count_in_a_length():
    np.testing.assert_allclose(Spectrum(1).normalized()(["axxy"], ["a"]), [[1 / np.sqrt(1 + 4 + 1)]])


def test_strings_shorter_than_k():
    np.testing.assert_array_equal(Spectrum(5)(["abcdef", ""], ["ab"]), [[0], [0]])


def test_finds_a_motif():
    rng = np.random.default_rng(0)
    X = ["".join(rng.choice(list("acgt"), 30)) for _ in range(700)]
    X = [
        text[:at] + "tataatgc" * (i % 2) + text[at:]
        for i, (text, at) in enumerate(zip(X, rng.integers(30, size=700), strict=True))
    ]
    y = np.arange(700) % 2
    assert SVC(kernel=Spectrum(6)).fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.97


@pytest.mark.parametrize(("X", "message"), [(["ab", None], "point 1 is of type NoneType"), (np.eye(2), "one column")])
def test_refuses_what_is_not_text(X, message):
    with pytest.raises(ValueError, match=message):
        SVC(kernel=Spectrum()).fit(X, [0, 1])
