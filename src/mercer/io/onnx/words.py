"""Counts of words, and TF-IDF."""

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
    strings = graph("Squeeze", strings, [1])
    if vectorizer.lowercase:
        strings = graph("StringNormalizer", strings, case_change_action="LOWER", is_case_sensitive=1, locale=_LOCALE)
    tokens = graph("Tokenizer", strings, mark=0, mincharnum=1, pad_value="#", tokenexp=_WORD)
    stopped = vectorizer.get_stop_words() or ()
    terms = [(term.split(" "), column) for term, column in vectorizer.vocabulary_.items() if term not in stopped]
    terms = sorted((term for term in terms if shortest <= len(term[0]) <= longest), key=lambda term: len(term[0]))
    counts = graph(
        "TfIdfVectorizer",
        tokens,
        mode="TF",
        min_gram_length=shortest,
        max_gram_length=longest,
        max_skip_count=0,
        pool_strings=[word for words, _ in terms for word in words],
        ngram_counts=[sum(len(words) for words, _ in terms if len(words) <= size) for size in range(longest)],
        ngram_indexes=[int(column) for _, column in terms],
    )
    unused = len(vectorizer.vocabulary_) - 1 - max(column for _, column in terms)  # a given vocabulary may have some
    counts = graph("Pad", graph.cast(counts), [0, 0, 0, unused])
    counts = graph("Min", counts, 1.0) if vectorizer.binary else counts
    return tfidf(graph, counts, vectorizer) if isinstance(vectorizer, TfidfVectorizer) else counts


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
