"""Counts of words, and TF-IDF."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from mercer.io.onnx.graph import Graph, Tensor, refuse

_WORD = r"[\p{L}\p{N}_]{2,}"  # scikit-learn's default pattern, for RE2, whose \w is only ASCII
_LOCALE = "C.UTF-8"  # the runtime's default, en_US.UTF-8, is absent from most container images
_FIXED = ("input", "analyzer", "token_pattern", "tokenizer", "preprocessor", "strip_accents")


def vectorized(graph: Graph, strings: Tensor, vectorizer: Any) -> Tensor:
    """From one column of strings."""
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


def tfidf(graph: Graph, counts: Tensor, settings: Any) -> Tensor:
    if settings.sublinear_tf:
        present = graph.cast(graph("Greater", counts, 0.0))
        counts = graph("Add", graph("Log", graph("Add", counts, graph("Sub", 1.0, present))), present)
    weighted = graph("Mul", counts, settings.idf_) if settings.use_idf else counts
    return weighted if settings.norm is None else normalized(graph, weighted, settings.norm)


def normalized(graph: Graph, X: Tensor, norm: str) -> Tensor:
    """A row of zeros stays as it is."""
    if norm == "l2":
        norms = graph("Sqrt", graph.row_sums(graph("Mul", X, X)))
    else:
        sizes = graph("Abs", X)
        norms = graph.row_sums(sizes) if norm == "l1" else graph("ReduceMax", sizes, axes=[1])
    return graph("Div", X, graph("Max", norms, np.finfo(float).tiny))
