"""A `TableEncoder`: raw columns to features."""

import numpy as np

from mercer.io.data.cells import MISSING
from mercer.io.data.errors import quoted
from mercer.io.onnx import characters, words
from mercer.io.onnx.categories import category_positions
from mercer.io.onnx.graph import Graph, GraphColumns, Tensor, one_hot, refuse
from mercer.io.preparation.encoder import TableEncoder
from mercer.io.preparation.kinds import NUMBER_KINDS, stand_ins


def encoded(graph: Graph, X: GraphColumns, encoder: TableEncoder) -> GraphColumns:
    """X has the columns of `kinds_`. A date comes as its days since 1970, and a duration as its seconds."""
    if strings := encoder.columns_of("string"):
        refuse(
            f"the column {quoted(strings[0])}, whose strings go to the kernel as they are",
            "Make it a column of text or of categories, under a kernel on numbers",
        )
    places, parts = {name: k for k, name in enumerate(encoder.kinds_)}, []
    missing = sorted({*MISSING, *encoder.missing})
    if names := encoder.numeric_columns_:
        cells = X.take([places[name] for name in names]).numbers()
        parts.append(GraphColumns.of(graph, _standardised(graph, cells, encoder), len(names)))
    if categories := list(encoder.categories_.values()):
        cells = X.take([places[name] for name in encoder.categories_]).strings()
        found = GraphColumns.of(graph, category_positions(graph, cells, categories, missing), len(categories))
        parts += [one_hot(graph, found.take([k]).numbers(), len(known)) for k, known in enumerate(categories)]
    for name, terms in encoder.terms_.items():
        cells = characters.stripped(graph, graph("Squeeze", X.take([places[name]]).strings(), [1]))
        cells = characters.extended(graph, graph("Where", graph.is_among(cells, missing), np.array(""), cells))
        counts = (_character_counts if name in encoder.character_columns_ else _word_counts)(graph, cells, terms)
        weighted = graph("Mul", graph.cast(graph("Slice", counts, [0], [-1])), encoder.idf_[name])
        parts.append(GraphColumns.of(graph, words.normalized(graph, weighted, "l2"), len(terms)))
    return GraphColumns.joined(graph, parts)


def _standardised(graph: Graph, cells: Tensor, encoder: TableEncoder) -> Tensor:
    """A stand-in such as -999 is missing among numbers, but is a real day or second."""
    is_missing = graph("IsNaN", cells)
    is_number = np.array([encoder.kinds_[name] in NUMBER_KINDS for name in encoder.numeric_columns_])
    for value in stand_ins(encoder.missing):
        marks = graph.rounded(np.where(is_number, value, np.nan))
        is_missing = graph("Or", is_missing, graph("Equal", cells, marks))
    return graph("Div", graph("Sub", graph("Where", is_missing, encoder.fill_, cells), encoder.mean_), encoder.scale_)


def _word_counts(graph: Graph, cells: Tensor, terms: list[str]) -> Tensor:
    return words.ngram_counts(graph, words.words_of(graph, cells), [([term], k) for k, term in enumerate(terms)])


def _character_counts(graph: Graph, cells: Tensor, terms: list[str]) -> Tensor:
    """As in scikit-learn's analyzer, two or more spaces of any kind count as one plain space."""
    codes = characters.coded(graph, cells, str.lower, set(characters.SPACES).union(*terms))
    is_space = characters.is_one_of(graph, codes, characters.SPACES)
    is_followed, is_repeated = (graph("And", is_space, characters.shifted(graph, is_space, step)) for step in (-1, 1))
    codes = characters.without(graph, graph("Where", is_followed, characters.codes_of(" "), codes), is_repeated)
    return words.ngram_counts(graph, codes, [(characters.codes_of(term), k) for k, term in enumerate(terms)])
