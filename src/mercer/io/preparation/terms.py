"""Free text as TF-IDF, with the terms and weights of scikit-learn's `TfidfVectorizer(min_df=2)`."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from mercer.compute.arrays import Floats, Indices
from mercer.io.data.columns import TextColumn
from mercer.io.preparation.kinds import UNSPACED_SCRIPTS
from mercer.io.preparation.spellings import row_counts

_SAMPLE = 1000


def is_unspaced(column: TextColumn) -> bool:
    """Whether the text is in a script that puts no spaces between words."""
    sample = "".join(column.cells[:_SAMPLE])
    return len(UNSPACED_SCRIPTS.findall(sample)) > len(sample) / 4


@cache
def _analyzer(by_character: bool) -> Callable[[str], list[str]]:
    settings = {"analyzer": "char", "ngram_range": (1, 2)} if by_character else {"token_pattern": r"(?u)\b\w\w+\b"}
    return CountVectorizer(**settings).build_analyzer()


def repeated_terms(column: TextColumn, by_character: bool) -> tuple[list[str], Indices]:
    """The terms of two rows or more, and the number of rows of each. A term of one row is noise, or someone's name."""
    rows = Counter[str]()
    for cell, count in row_counts(column.cells, column.codes).items():
        distinct = set(_analyzer(by_character)(cell))
        rows.update(distinct if count == 1 else dict.fromkeys(distinct, count))
    terms = sorted(term for term, count in rows.items() if count > 1)
    return terms, np.array([rows[term] for term in terms], np.intp)


def idf(rows: Indices, total: int) -> Floats:
    return np.log((1 + total) / (1 + rows)) + 1


def tf_idf(
    column: TextColumn, positions: Mapping[str, int], weights: Floats, by_character: bool
) -> tuple[Indices, Indices, Floats]:
    """The rows, terms and values of the entries that are not zero. Each row has a length of 1."""
    analyze = _analyzer(by_character)
    found = [np.array([positions[t] for t in analyze(cell) if t in positions], np.intp) for cell in column.cells]
    by_row = [found[code] for code in column.codes.tolist()]
    rows = np.repeat(np.arange(len(by_row)), [len(terms) for terms in by_row])
    keys, counts = np.unique(rows * len(weights) + np.concatenate([rows[:0], *by_row]), return_counts=True)
    rows, terms = np.divmod(keys, len(weights))
    values = counts * weights[terms]
    return rows, terms, values / np.sqrt(np.bincount(rows, values**2))[rows]
