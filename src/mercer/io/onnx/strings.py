"""Strings inside a graph: their characters, their words, and TF-IDF.

No operator changes a string, so each becomes a row of code points, which ends in zeros. Such rows are then edited
by arithmetic, and matched as n-grams.
"""

import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from mercer.io.onnx.graph import Graph, Tensor, refuse

SPACES = "".join(character for character in map(chr, range(0x3001)) if character.isspace())  # U+3000 is the last
_UNKNOWN = -1  # the code of a character that is in none of the strings that are looked for
_LAST_CHANGED = 0x2FFFF  # no later character has another case or a decomposition

_WORD = r"[\p{L}\p{N}_]{2,}"  # scikit-learn's default pattern, for RE2, whose \w is only ASCII
_LOCALE = "C.UTF-8"  # the runtime's default, en_US.UTF-8, is absent from most container images
_FIXED = ("input", "analyzer", "token_pattern", "tokenizer", "preprocessor", "strip_accents")


def codes_of(text: str) -> list[int]:
    """Each is one above its code point, so that 0 is no character."""
    return [ord(character) + 1 for character in text]


def first_match(graph: Graph, strings: Tensor, pattern: str) -> Tensor:
    """The part of each string in a vector that first matches the pattern, or "". The pattern must match `0`."""
    return graph("Gather", _tokens(graph, strings, tokenexp=pattern), 0, axis=1)


def stripped(graph: Graph, strings: Tensor) -> Tensor:
    """A vector of strings as `str.strip` leaves them."""
    solid = f"[^{SPACES}]"
    return first_match(graph, strings, f"(?s){solid}(?:.*{solid})?")


def extended(graph: Graph, strings: Tensor) -> Tensor:
    """A vector of strings and one more, since the runtime's operators on text fail with no rows or no tokens."""
    return graph("Concat", strings, np.array(["0"]), axis=0)


def _tokens(graph: Graph, strings: Tensor, **rule: Any) -> Tensor:
    tokens = graph("Tokenizer", extended(graph, strings), mark=0, mincharnum=1, pad_value="", **rule)
    return graph("Slice", tokens, [0], [-1])


def coded(graph: Graph, strings: Tensor, fold: Callable[[str], str], alphabet: Collection[str]) -> Tensor:
    """The codes of a vector of strings, once `fold` has replaced each character by one or more.

    Only the characters of the `alphabet` are told apart.
    """
    known = set(alphabet)
    folds = {"": ""} | {character: fold(character) for character in sorted(known)}
    folds |= {character: folded for character, folded in _changes(fold).items() if known.issuperset(folded)}
    table = np.zeros((len(folds) + 1, max(map(len, folds.values()))), np.int64)
    for row, folded in zip(table, folds.values(), strict=False):
        row[: len(folded)] = codes_of(folded)
    table[-1, 0] = _UNKNOWN
    numbers = {character: number for number, character in enumerate(folds)}
    rows = graph.lookup(_tokens(graph, strings, separators=[""]), numbers, len(folds))
    codes = graph("Flatten", graph("Gather", table, rows), axis=1)
    return without(graph, codes, graph("Equal", codes, 0))


@cache
def _changes(fold: Callable[[str], str]) -> Mapping[str, str]:
    """Each character that `fold` changes, with what it becomes.

    Most code points are unassigned, or are letters that have no case and no parts. Those need not be tried.
    """
    characters = (
        character
        for character in map(chr, range(_LAST_CHANGED + 1))
        if unicodedata.category(character) not in ("Cn", "Co", "Lo") or not unicodedata.is_normalized("NFKD", character)
    )
    return {character: folded for character in characters if (folded := fold(character)) != character}


def is_one_of(graph: Graph, codes: Tensor, characters: str) -> Tensor:
    return graph.is_among(codes, codes_of(characters))


def shifted(graph: Graph, mask: Tensor, step: int) -> Tensor:
    """A mask moved one column to the right if `step` is 1, or to the left if it is -1."""
    return graph.cast(graph("Pad", graph.cast(mask, np.int64), [0, step, 0, -step]), bool)


def without(graph: Graph, codes: Tensor, is_dropped: Tensor) -> Tensor:
    """Rows of codes with some taken out, and the gaps closed."""
    is_kept = graph.cast(graph("Not", is_dropped), np.int64)
    # The dropped codes all land in an added first column, which is then cut off.
    places = graph("Mul", graph("CumSum", is_kept, 1), is_kept)
    zeros = graph("Pad", graph("Mul", codes, 0), [0, 1, 0, 0])
    return graph("Pad", graph("ScatterElements", zeros, places, codes, axis=1), [0, -1, 0, 0])


def vectorized(graph: Graph, strings: Tensor, vectorizer: CountVectorizer) -> Tensor:
    """Apply a `CountVectorizer` or a `TfidfVectorizer` to one column of strings."""
    name, defaults, (shortest, longest) = type(vectorizer).__name__, CountVectorizer(), vectorizer.ngram_range
    for setting in _FIXED:
        if (value := getattr(vectorizer, setting)) != getattr(defaults, setting):
            refuse(f"a {name} with {setting}={value!r}", "Use its default, or leave the text out")
    if vectorizer.stop_words and longest > 1:
        refuse(f"a {name} with both stop_words and n-grams", "Use one of the two")
    stopped = vectorizer.get_stop_words() or ()
    terms = [(term.split(" "), column) for term, column in vectorizer.vocabulary_.items() if term not in stopped]
    terms = [(words, column) for words, column in terms if shortest <= len(words) <= longest]
    counts = ngram_counts(graph, words_of(graph, graph("Squeeze", strings, [1]), vectorizer.lowercase), terms)
    unused = len(vectorizer.vocabulary_) - 1 - max(column for _, column in terms)  # a given vocabulary may have some
    counts = graph("Pad", graph.cast(counts), [0, 0, 0, unused])
    counts = graph("Min", counts, 1.0) if vectorizer.binary else counts
    return tfidf(graph, counts, vectorizer) if isinstance(vectorizer, TfidfVectorizer) else counts


def words_of(graph: Graph, strings: Tensor, lowercase: bool = True) -> Tensor:
    """A row of words for each string in a vector."""
    if lowercase:
        strings = graph("StringNormalizer", strings, case_change_action="LOWER", is_case_sensitive=1, locale=_LOCALE)
    return graph("Tokenizer", strings, mark=0, mincharnum=1, pad_value="#", tokenexp=_WORD)


def ngram_counts(graph: Graph, tokens: Tensor, terms: Iterable[tuple[Sequence[Any], int]]) -> Tensor:
    """How often each row of tokens holds each term, in float32. A term is its strings or integers, and its column."""
    terms = sorted(terms, key=lambda term: len(term[0]))
    pool, lengths = [token for ngram, _ in terms for token in ngram], np.array([len(ngram) for ngram, _ in terms])
    return graph(
        "TfIdfVectorizer",
        tokens,
        mode="TF",
        min_gram_length=int(lengths[0]),
        max_gram_length=int(lengths[-1]),
        max_skip_count=0,
        ngram_counts=np.bincount(lengths, lengths).cumsum()[:-1].astype(int).tolist(),
        ngram_indexes=[int(column) for _, column in terms],
        **{"pool_strings" if isinstance(pool[0], str) else "pool_int64s": pool},
    )


def tfidf(graph: Graph, counts: Tensor, settings: BaseEstimator) -> Tensor:
    if settings.sublinear_tf:
        present = graph.cast(graph("Greater", counts, 0.0))
        counts = graph("Add", graph("Log", graph("Add", counts, graph("Sub", 1.0, present))), present)
    weighted = graph("Mul", counts, settings.idf_) if settings.use_idf else counts
    return weighted if settings.norm is None else normalized(graph, weighted, settings.norm)


def normalized(graph: Graph, X: Tensor, norm: str) -> Tensor:
    """Scale each row to a norm of 1. A row of zeros stays as it is."""
    if norm == "l2":
        norms = graph("Sqrt", graph.row_sums(graph("Mul", X, X)))
    else:
        sizes = graph("Abs", X)
        norms = graph.row_sums(sizes) if norm == "l1" else graph("ReduceMax", sizes, axes=[1])
    return graph("Div", X, graph("Max", norms, np.finfo(float).tiny))
