"""The format's versions. A file written by any release opens, whole, in every later one.

The migration from version 1, which called C "price", said only whether a classifier was joint, and in
which a `TableEncoder` held a `ColumnTransformer`.

That transformer's steps were, in the order of their features, `scaled` (an imputer and then a `StandardScaler`),
`unscaled` (an imputer), `categories` (a `OneHotEncoder`), and a `TfidfVectorizer` for each column of text. They are
read from their records and never built, so no change in scikit-learn can keep a file from opening.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mercer.compute.arrays import Floats
from mercer.io.models.archive import Archive
from mercer.io.models.entry import are_indices, is_array, require
from mercer.io.models.values import read

Record = dict[str, Any]
Steps = dict[str, tuple[Record, Any]]  # each step's record and columns, by its name

_HAD_PRICE = ("KernelClassifier", "KernelRegressor", "KernelRidge")
_CLASSIFIERS = ("SVC", "NuSVC", "KernelClassifier")


def to_version_2(tree: Any, archive: Archive) -> Any:
    """Rename each C, name each scheme, and give encoders their plain state. A loop goes deeper than recursion."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict) and node.get("type") != "TableEncoder":
            if node.get("type") in _HAD_PRICE and "price" in node.get("state", ()):
                node["state"]["C"] = node["state"].pop("price")
            if node.get("type") in _CLASSIFIERS and "state" in node:
                is_joint = node["state"].pop("is_joint", False)
                require(type(is_joint) is bool, "the model is neither joint nor pairwise")
                node["state"]["multi_class"] = "joint" if is_joint else "ovo"
            pending += node.values()
        elif isinstance(node, dict) and "state" in node:
            node["state"] = _plain_state(node["state"], archive)
    return tree


def _plain_state(state: Record, archive: Archive) -> Record:
    require(state.keys() == {"kinds", "transformer"}, "a TableEncoder's state is not that of version 1")
    transformer = state["transformer"]["state"]
    steps = {name: (step, columns) for name, step, columns in (item["items"] for item in transformer["transformers"])}
    return {
        "kinds": state["kinds"],
        **_numbers(steps, archive),
        # Version 1 kept no decimal mark, nor which columns had lost rare categories.
        "decimal": None,
        "rare_columns": [],
        "categories": _categories(steps, archive),
        **_text(steps, archive),
        "sparse_output": transformer["sparse_output"],
    }


def _numbers(steps: Steps, archive: Archive) -> Record:
    def vector(step: Record, name: str, columns: list[str]) -> Floats:
        values = read(step["state"][name], archive)
        require(is_array(values, (len(columns),)), "the numeric columns do not have one fill, mean and scale each")
        return values

    names, parts = [], [np.empty((3, 0))]
    if "scaled" in steps:
        pipeline, columns = steps["scaled"]
        imputer, scaler = (item["items"][1] for item in pipeline["parameters"]["steps"])
        mean, scale = vector(scaler, "mean", columns), vector(scaler, "scale", columns)
        parts.append(np.array([vector(imputer, "statistics", columns), mean, scale]))
        names += columns
    if "unscaled" in steps:
        imputer, columns = steps["unscaled"]
        parts.append(np.array([vector(imputer, "statistics", columns), np.zeros(len(columns)), np.ones(len(columns))]))
        names += columns
    arrays = ({"type": "array", "file": archive.add(row)} for row in np.hstack(parts))
    return {"numeric_columns": names, **dict(zip(("fill", "mean", "scale"), arrays, strict=True))}


def _categories(steps: Steps, archive: Archive) -> Record:
    if "categories" not in steps:
        return _dict({})
    encoder, columns = steps["categories"]
    known = [categories.tolist() for categories in read(encoder["state"]["categories"], archive)]
    require(len(known) == len(columns), "an encoder lacks a column's categories")
    return _dict(dict(zip(columns, known, strict=True)))


def _text(steps: Steps, archive: Archive) -> Record:
    terms, weights, by_character = {}, {}, []
    for vectorizer, column in (step for name, step in steps.items() if name.startswith("text")):
        positions = read(vectorizer["state"]["vocabulary"], archive)
        numbers = np.sort(list(positions.values()))
        require(
            are_indices(numbers) and (numbers == np.arange(len(numbers))).all(), "the words are not numbered from 0"
        )
        terms[column] = sorted(positions, key=positions.get)
        weights[column] = vectorizer["state"]["tfidf"]["state"]["idf"]
        if vectorizer.get("parameters", {}).get("analyzer") == "char":
            by_character.append(column)
    return {"terms": _dict(terms), "idf": _dict(weights), "character_columns": by_character}


def _dict(items: Record) -> Record:
    return {"type": "dict", "keys": list(items), "values": list(items.values())}


FORMAT = "mercer-model"

# MIGRATIONS[k] rewrites the "model" of version k + 1 as that of version k + 2. Append one whenever a name in the
# catalogue, or the meaning of a value, changes, and add that version's files to tests/io/models/fixtures.
MIGRATIONS: tuple[Callable[[Any, Archive], Any], ...] = (to_version_2,)


def current_version() -> int:
    return len(MIGRATIONS) + 1


def migrated(tree: Any, version: int, archive: Archive) -> Any:
    """A model's JSON in the current version. The archive gains any arrays that this needs."""
    for migrate in MIGRATIONS[version - 1 :]:
        tree = migrate(tree, archive)
    return tree
