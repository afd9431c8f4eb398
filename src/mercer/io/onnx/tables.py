"""A `TableEncoder`: raw columns to features."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mercer.io.data.cells import MISSING, number
from mercer.io.onnx.graph import Columns, Graph, Tensor, one_hot
from mercer.io.onnx.steps import transformed
from mercer.io.preparation.encoder import TableEncoder
from mercer.io.preparation.kinds import spelling_key


def encoded(graph: Graph, X: Columns, encoder: TableEncoder) -> Columns:
    """X has the columns of `kinds_`. A date comes as a number: its days since 1970."""
    places, parts = {name: k for k, name in enumerate(encoder.kinds_)}, []
    for name, step, columns in encoder.transformer_.transformers_:
        if name == "categories":
            for column, known in zip(columns, step.categories_, strict=True):
                positions = graph.lookup(X.take([places[column]]).strings(), _spellings(known.tolist()), -1)
                parts.append(one_hot(graph, positions, len(known)))
        elif name.startswith("text"):
            cells = X.take([places[columns]]).strings()
            cells = graph("Where", graph.is_among(cells, sorted({*MISSING, *encoder.missing})), np.array(""), cells)
            parts.append(transformed(graph, Columns.of(graph, cells, 1, is_text=True), step))
        elif step != "drop":
            cells = _without_stand_ins(graph, X.take([places[column] for column in columns]).numbers(), encoder.missing)
            parts.append(transformed(graph, Columns.of(graph, cells, len(columns)), step))
    return Columns.joined(graph, parts)


def _without_stand_ins(graph: Graph, cells: Tensor, missing: Sequence[str]) -> Tensor:
    for value in (value for cell in missing if (value := number(cell, ".")) is not None):
        cells = graph("Where", graph("Equal", cells, graph.rounded(value)), np.nan, cells)
    return cells


def _spellings(known: list[str]) -> dict[str, int]:
    """A graph cannot tidy a string, so it lists the usual other spellings that the encoder takes for each category."""
    alike = defaultdict(list)
    for position, category in enumerate(known):
        alike[spelling_key(category)].append(position)
    positions = {category: position for position, category in enumerate(known)}
    for position, category in enumerate(known):
        for cell in (category.lower(), category.upper(), category.capitalize(), category.title(), f"{category}.0"):
            if cell not in MISSING and alike.get(spelling_key(cell)) == [position]:
                positions.setdefault(cell, position)
    return {f" {cell}": position for cell, position in positions.items()} | positions
