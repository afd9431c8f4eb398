"""The graph of a `TableEncoder` gives the features that `transform` does."""

import unicodedata

import numpy as np
import onnx
import pandas as pd
import pytest
from model_zoo import MAKERS, RECORDS, TWO, fitted
from onnx_runs import assert_agrees, run_onnx

from mercer import SVC
from mercer.io import ModelFileError, PreparedModel, TableEncoder, to_onnx
from mercer.io.onnx.graph import Graph, GraphColumns, Output
from mercer.io.onnx.tables import encoded

pytestmark = pytest.mark.filterwarnings("ignore::mercer.io.DataWarning")


def features(encoder, rows, dtype=np.float64):
    graph, names = Graph(dtype), list(encoder.kinds_)
    columns = encoded(graph, GraphColumns.named(graph, names), encoder)
    exported = graph.model({"features": Output(columns.numbers(), (columns.width,), np.float64)}, names)
    onnx.checker.check_model(exported, full_check=True)
    return run_onnx(exported, rows)["features"]


def assert_prepared_alike(encoder, rows, dtype=np.float64):
    wanted = encoder.set_output(transform="pandas").transform(rows)
    np.testing.assert_allclose(features(encoder, rows, dtype), wanted.to_numpy(), rtol=0, atol=1e-12, strict=True)


def encoder_of(kind, cells, **settings):
    return TableEncoder({"c": kind}, **settings).fit(pd.DataFrame({"c": cells * 2}))


# Each category, with cells that spell it. Those under None spell none.
SPELLINGS = {
    "New York": [
        "New York ",
        "new York",
        "  NEW \t YORK\r\n",
        "new\u00a0york",
        "New York.",
        "new york…",
        "Ｎｅｗ\u3000York",
    ],
    "New": ["new", "New.. "],
    "St. John's": ["st. john’s", "ST.  JOHN‘S."],
    'a - "b"': ["A – “B”", "a — “b”"],
    "Straße": ["STRASSE", "straẞe", "ﬆrasse"],
    "Orléans": ["ORLÉANS", "Orle\u0301ans", "ORLE\u0301ANS "],
    "Οδός": ["ΟΔΌΣ", "οδόσ"],
    "İzmir": ["İZMIR"],
    "서울": [unicodedata.normalize("NFD", "서울."), " 서울"],
    "true": ["TRUE", "True"],
    "na": ["Na", "na."],
    "7": ["7.0", "07", "+7", " 7.00 ", "0.7e1", "7."],
    "-0.5": ["-.5", "-0.50", "-5E-1"],
    "<5": ["<5 "],
    "void!": ["VOID!"],
    None: [
        *("", " ", "NA", " NA ", "?", "nan", "Void!", " Void!\n", ".", "NewYork", "York", "New York City", "a New"),
        *("New .", ".New", "New😀", "Orleans", "St Johns", "5", "70", "7 7", "1e999", "9" * 400, "New\0", "x" * 5000),
    ],
}


def test_a_category_matches_in_any_of_its_spellings():
    encoder = encoder_of("category", [known for known in SPELLINGS if known], missing=["Void!"])
    rows = pd.DataFrame({"c": [cell for cells in SPELLINGS.values() for cell in cells]})
    assert_prepared_alike(encoder, rows)
    found = [encoder.categories_["c"][row.argmax()] if row.any() else None for row in features(encoder, rows)]
    assert found == [known for known, cells in SPELLINGS.items() for _ in cells]


def test_a_spelling_of_two_categories_is_neither():
    encoder = encoder_of("category", ["AA", "Aa", "aa", "É", "é", "7", "07", "1.1", "1.10"])
    assert len(encoder.categories_["c"]) == 9
    cells = ["AA ", " Aa", "aa", "aA", "aa.", "e\u0301", "7", "07 ", "007", "7.0", "+07", "1.10", "1.100", "+1.1"]
    assert_prepared_alike(encoder, pd.DataFrame({"c": cells}))


@pytest.mark.parametrize("seed", range(5))
def test_random_cells_in_columns_that_share_spellings(seed):
    random, pieces = np.random.default_rng(seed), [*"aAbB  .'’ßéÉ\t-–日", "ss", "e\u0301", "NA"]

    def table(rows):
        return pd.DataFrame(
            {name: ["".join(random.choice(pieces, random.integers(5))) for _ in range(rows)] for name in "xyz"}
        )

    assert_prepared_alike(TableEncoder(dict.fromkeys("xyz", "category")).fit(table(45)), table(3000))


def test_text_is_split_and_weighted_alike():
    encoder = encoder_of("text", ["good, très good", "na void 42", "late_x ДА"], missing=["void"])
    cells = ["TRÈS good good!", " NA ", "na", "void\n", "void it", "", " ", "да\nlate_x late 42", "😀 unheard"]
    assert_prepared_alike(encoder, pd.DataFrame({"c": cells}))


def test_text_without_spaces_is_split_into_characters_and_pairs():
    encoder = encoder_of("text", ["很好的东西 OK", "太贵\u3000了", "东西\t迟到 了", "ที่ดี", "NA的"])
    assert encoder.character_columns_ == ["c"]
    cells = ["很好很好", " 东西 \t ok ", "太贵\u3000了", "太贵\u3000\u3000了", "西\t迟", "很不好", "ดี", "", "NA", "na"]
    assert_prepared_alike(encoder, pd.DataFrame({"c": cells}))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_stand_in_is_missing_only_among_numbers(dtype):
    table = pd.DataFrame({"a": [1, 2, 6, -999], "b": [0, 3, 5, 4], "c": [10, 20, 60, 70]})
    encoder = TableEncoder({"a": "number", "b": "unscaled", "c": "duration"}, missing=["-999", "9.9", "void"])
    rows = pd.DataFrame(dict.fromkeys("ab", (-999, 9.9, np.nan, 8.5)) | {"c": [-999, 5, np.nan, 8.5]})
    assert_prepared_alike(encoder.fit(table), rows, dtype)


def test_dates_come_as_days_and_durations_as_seconds():
    model = fitted("prepared_records")
    fed = RECORDS.assign(
        price=RECORDS["price"].str.replace(",", ".").astype(float),
        day=(pd.to_datetime(RECORDS["day"], dayfirst=True) - pd.Timestamp(0)).dt.days,
        wait=RECORDS["wait"].dt.total_seconds(),
    )
    exported = to_onnx(model)
    assert_agrees(exported, model, RECORDS, fed)
    assert run_onnx(exported, fed[:0])["scores"].shape == (0, 3)
    blank = dict.fromkeys(["colour", "note", "remark"], "")
    assert_agrees(exported, model, RECORDS[:1].assign(**blank), fed[:1].assign(**blank))


def test_sparse_features_and_rare_categories():
    model = fitted("prepared_sparse")
    assert_agrees(to_onnx(model), model, MAKERS)


def test_a_column_of_strings_is_refused_by_name():
    with pytest.raises(ModelFileError, match="the column 'dna', whose strings"):
        to_onnx(fitted("prepared_strings"))


def test_a_column_with_no_features_is_no_input():
    table = pd.DataFrame({"size": RECORDS["size"], "word": [f"only{k}" for k in range(30)]})
    model = PreparedModel(SVC(), kinds={"size": "number", "word": "text"}).fit(table, TWO)
    assert [given.name for given in to_onnx(model).graph.input] == ["size"]
