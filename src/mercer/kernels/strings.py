"""Kernels on strings."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Collection, Floats, Matrix
from mercer.compute.budget import Budget
from mercer.gram import Gram
from mercer.kernels.algebra import Kernel, mapped_gram
from mercer.kernels.dot_product import Linear
from mercer.parameters import COUNT
from mercer.registry import KERNELS


@KERNELS.register()
class Spectrum(Kernel):
    """K(x, z) = Σ_u count(u in x)·count(u in z), over all strings u of k characters, overlaps included.

    Points are strings, or the rows of a table with one column of them. Case and spaces count.

    Parameters
    ----------
    k : int, default=3
        The length of the substrings. Raise it for a small alphabet, such as DNA's.

    Examples
    --------
    >>> from mercer import kernels
    >>> kernels.Spectrum(2)("banana", "nan")
    4.0
    """

    parameter_rules = {"k": COUNT}

    def __init__(self, k: int = 3) -> None:
        self.k = k

    @property
    def numeric(self) -> bool:
        return False

    @property
    def definite(self) -> bool:
        return True

    def check_domain(self, X: Collection) -> None:
        for row, text in enumerate(_strings(X)):
            if not isinstance(text, str | bytes):
                raise ValueError(
                    f"Spectrum compares strings, but point {row} is of type {type(text).__name__}. Fill in missing "
                    "ones with '', and pick a table's column of strings with Spectrum().on(column)."
                )

    def block(self, X: Collection, Z: Collection) -> Floats:
        return self(X, Z)

    def evaluator(self, centers: Collection) -> Gram:
        # Sorted, so that no sum depends on the order of a set.
        grams = sorted({gram for text in _in_time(centers) for gram in self._grams(text)})
        columns = {gram: column for column, gram in enumerate(grams)}
        return mapped_gram(Linear(), lambda X: self._counts(X, columns), centers)

    def _grams(self, text: str | bytes) -> Iterator[str]:
        letters = text.decode("latin-1") if isinstance(text, bytes) else text
        return (letters[start : start + self.k] for start in range(len(letters) - self.k + 1))

    def _counts(self, X: Collection, columns: dict[str, int]) -> Matrix:
        """Substrings that no centre has add only to a point's own length, which a last column carries."""
        values: list[float] = []
        indices, starts = [], [0]
        for text in _in_time(X):
            unseen = 0
            for gram, times in Counter(self._grams(text)).items():
                if gram in columns:
                    indices.append(columns[gram])
                    values.append(times)
                else:
                    unseen += times * times
            if unseen:
                indices.append(len(columns))
                values.append(unseen**0.5)
            starts.append(len(values))
        parts = np.array(values, np.float64), np.array(indices, np.intp), starts
        return sparse.csr_array(parts, shape=(len(starts) - 1, len(columns) + 1))


def _in_time(X: Collection) -> Iterator[Any]:
    """The strings, with a check of the budget before each."""
    budget = Budget.current()
    for text in _strings(X):
        budget.check()
        yield text


def _strings(X: Collection) -> Any:
    if getattr(X, "ndim", 1) == 1:
        return X
    if X.shape[1:] != (1,) or sparse.issparse(X):
        raise ValueError(
            f"Spectrum takes one column of strings, and X has shape {X.shape}. Pick it with Spectrum().on(column)."
        )
    return np.asarray(X)[:, 0]
