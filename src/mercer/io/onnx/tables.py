"""A `TableEncoder` as a graph, from raw columns to features."""

import math
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mercer.errors import quoted
from mercer.io.onnx import strings
from mercer.io.onnx.graph import Graph, GraphColumns, Tensor, one_hot, refuse
from mercer.io.onnx.symbols import Symbol
from mercer.tables.cells import MISSING, Spellings, spelling_key, unambiguous_positions
from mercer.tables.encoder import TableEncoder
from mercer.tables.kinds import NUMBER_KINDS, stand_ins

# The limits keep the number within float64, outside which the runtime's cast would fail.
_PLAIN_NUMBER = r"^[+-]?(?:\d{1,99}(?:\.\d{0,99})?|\.\d{1,99})(?:[eE][+-]?\d\d?)?$"
_START = -2  # the code before a cell's first character, so that only a whole cell matches
_UNLISTED = -2  # the position of a form that a column does not list; that of a missing cell is -1


class TableParts:
    """What an encoder reads from the columns of its `kinds_`. Dates come as days since 1970, durations as seconds."""

    def __init__(self, graph: Graph, X: GraphColumns, encoder: TableEncoder) -> None:
        if raw := encoder.columns_of("string"):
            refuse(
                f"the column {quoted(raw[0])}, whose strings go to the kernel as they are",
                "Make it a column of text or of categories, under a kernel on numbers",
            )
        self._graph, self._X, self._encoder = graph, X, encoder
        self._missing = sorted({*MISSING, *encoder.missing})

    @cached_property
    def numbers(self) -> Symbol:
        """The `numeric_columns_`, with NaN where missing. A stand-in such as -999 is missing only among numbers."""
        encoder, names = self._encoder, self._encoder.numeric_columns_
        cells = Symbol(self._graph, self._columns(names).numbers())
        is_number = np.array([encoder.kinds_[name] in NUMBER_KINDS for name in names])
        for value in stand_ins(encoder.missing):
            cells = cells.equals(self._graph.rounded(np.where(is_number, value, np.nan))).where(np.nan, cells)
        return cells

    def coded(self, name: str) -> Symbol:
        """One column, as `TableEncoder.coded` gives it."""
        encoder = self._encoder
        if name in encoder.numeric_columns_:
            return self.numbers.columns([encoder.numeric_columns_.index(name)])
        if name not in encoder.categories_:  # it was empty in training
            return Symbol(self._graph, self._graph.is_among(self._columns([name]).strings(), [""])).number() * np.nan
        codes = Symbol(self._graph, self._positions.take([list(encoder.categories_).index(name)]).numbers()).number()
        return (codes < 0).where(np.nan, codes)

    def others(self) -> list[GraphColumns]:
        """The features of each column of categories, and then of each column of text."""
        graph, encoder = self._graph, self._encoder
        categories = enumerate(encoder.categories_.values())
        parts = [one_hot(graph, self._positions.take([k]).numbers(), len(known)) for k, known in categories]
        for name, terms in encoder.terms_.items():
            cells = strings.stripped(graph, graph("Squeeze", self._columns([name]).strings(), [1]))
            cells = strings.extended(graph, graph("Where", graph.is_among(cells, self._missing), np.array(""), cells))
            counts = (_character_counts if name in encoder.character_columns_ else _word_counts)(graph, cells, terms)
            weighted = graph("Mul", graph.cast(graph("Slice", counts, [0], [-1])), encoder.idf_[name])
            parts.append(GraphColumns.of(graph, strings.normalized(graph, weighted, "l2"), len(terms)))
        return parts

    @cached_property
    def _positions(self) -> GraphColumns:
        graph, known = self._graph, self._encoder.categories_
        found = _category_positions(graph, self._columns(known).strings(), list(known.values()), self._missing)
        return GraphColumns.of(graph, found, len(known))

    def _columns(self, names: Collection[str]) -> GraphColumns:
        places = {name: k for k, name in enumerate(self._encoder.kinds_)}
        return self._X.take([places[name] for name in names])


def encoded(graph: Graph, X: GraphColumns, encoder: TableEncoder) -> GraphColumns:
    """An encoder's features."""
    table, parts = TableParts(graph, X, encoder), []
    if width := len(encoder.numeric_columns_):
        numbers = (table.numbers.filled(encoder.fill_) - encoder.mean_) / encoder.scale_
        parts.append(GraphColumns.of(graph, numbers.tensor, width))
    return GraphColumns.joined(graph, parts + table.others())


def _word_counts(graph: Graph, cells: Tensor, terms: list[str]) -> Tensor:
    return strings.ngram_counts(graph, strings.words_of(graph, cells), [([term], k) for k, term in enumerate(terms)])


def _character_counts(graph: Graph, cells: Tensor, terms: list[str]) -> Tensor:
    """Count characters and their pairs. As in scikit-learn, two or more spaces of any kind count as one."""
    codes = strings.coded(graph, cells, str.lower, set(strings.SPACES).union(*terms))
    is_space = strings.is_one_of(graph, codes, strings.SPACES)
    is_followed, is_repeated = (graph("And", is_space, strings.shifted(graph, is_space, step)) for step in (-1, 1))
    codes = strings.without(graph, graph("Where", is_followed, strings.codes_of(" "), codes), is_repeated)
    return strings.ngram_counts(graph, codes, [(strings.codes_of(term), k) for k, term in enumerate(terms)])


def _category_positions(
    graph: Graph, cells: Tensor, categories: Sequence[list[str]], missing: Collection[str]
) -> Tensor:
    """The position of each cell among the categories of its column, or -1, as `Spellings.position` finds it.

    A cell is looked up in three forms: without the space around it, as the letters of `spelling_key`, and as a number.
    All the columns share this work, which is done once for each distinct cell.
    """
    width = len(categories)
    distinct, _, inverse = graph.node("Unique", 3, graph("Reshape", cells, [-1]))
    distinct = strings.extended(graph, strings.stripped(graph, distinct))
    inverse = graph("Reshape", inverse, [-1, width])

    def positions(find: Callable[[Graph, Tensor, Any], Tensor], tables: list[dict[Any, int]]) -> Tensor:
        """Look up each cell's form in its column's table. `find` numbers the forms from 1, and gives 0 for none."""
        forms = {form: number for number, form in enumerate(dict.fromkeys(f for table in tables for f in table), 1)}
        pairs = {forms[form] * width + k: at for k, table in enumerate(tables) for form, at in table.items()}
        numbers = graph("Gather", find(graph, distinct, forms), inverse)
        return graph.lookup(graph("Add", graph("Mul", numbers, width), np.arange(width)), pairs, _UNLISTED)

    found = positions(_find_spellings, [_spellings(known) | dict.fromkeys(missing, -1) for known in categories])
    for find, form_of in ((_find_letters, _letters), (_find_numbers, _value)):
        if any(tables := [unambiguous_positions([form_of(category) for category in known]) for known in categories]):
            found = graph("Where", graph("Equal", found, _UNLISTED), positions(find, tables), found)
    return graph("Max", found, -1)


def _spellings(known: list[str]) -> dict[str, int]:
    """Each category, and the spellings of it that the other forms would not tell from its neighbours: 7.0 from 07."""
    positions: dict[str, int] = {}
    find = Spellings(known).position
    for category in known:
        numbers = () if _value(category) is None else (f"+{category}", f"{category}.0")
        positions |= {cell: position for cell in numbers if (position := find(cell)) >= 0}
    for position, category in enumerate(known):
        positions |= {category: position, unicodedata.normalize("NFD", category): position}
    return positions


def _find_spellings(graph: Graph, cells: Tensor, forms: Mapping[str, int]) -> Tensor:
    return graph.lookup(cells, forms, 0)


def _fold(character: str) -> str:
    """What `spelling_key` makes of a character inside a word, with any accent apart, as a cell may have it."""
    return unicodedata.normalize("NFD", str(spelling_key(f"|{character}|"))[1:-1])


def _letters(category: str) -> str:
    return " ".join("".join(map(_fold, category)).split()).rstrip(".")


def _find_letters(graph: Graph, cells: Tensor, forms: Mapping[str, int]) -> Tensor:
    codes = strings.coded(graph, cells, _fold, set(" .").union(*forms))
    is_space = strings.is_one_of(graph, codes, " ")
    is_repeated = graph("And", is_space, strings.shifted(graph, is_space, 1))
    is_filler = graph("Or", strings.is_one_of(graph, codes, "."), graph("Equal", codes, 0))
    still_to_come = graph("CumSum", graph.cast(graph("Not", is_filler), np.int64), 1, reverse=1)
    codes = strings.without(graph, codes, graph("Or", is_repeated, graph("Equal", still_to_come, 0)))
    codes = graph("Pad", graph("Pad", codes, [0, 0, 0, 1]), [0, 1, 0, 0], _START)
    terms = [([_START, *strings.codes_of(form), 0], number) for form, number in forms.items()]
    return graph("ArgMax", strings.ngram_counts(graph, codes, terms), axis=1, keepdims=0)


def _value(category: str) -> float | None:
    key = spelling_key(category)
    return key if isinstance(key, float) else None


def _find_numbers(graph: Graph, cells: Tensor, forms: Mapping[float, int]) -> Tensor:
    digits = strings.first_match(graph, cells, _PLAIN_NUMBER)
    values = graph.cast(graph("Where", graph.is_among(digits, [""]), np.array("NaN"), digits))
    matches = graph("Equal", graph("Unsqueeze", values, [1]), [math.nan, *forms])
    return graph("ArgMax", graph.cast(matches, np.float32), axis=1, keepdims=0)
