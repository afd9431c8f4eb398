import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.feature_extraction.text import TfidfVectorizer

from mercer.io import DataError, DataWarning, TableEncoder

pytestmark = pytest.mark.filterwarnings("error::mercer.io.DataWarning")


def encode(train, test=None, **parameters):
    encoder = TableEncoder(**parameters).fit(pd.DataFrame(train))
    features = encoder.transform(pd.DataFrame(test or train))
    return features.toarray() if sparse.issparse(features) else features


def test_kinds():
    frame = pd.DataFrame(
        {
            "age": ["30", "?", "41", "52"],
            "day": ["2024-01-31", "2024/2/1", None, "2024-03-01 12:00"],
            "stamp": pd.date_range("2020-01-01", periods=4),
            "town": ["New York", "Oslo", "Oslo", "New York"],
            "code": pd.Categorical([1, 2, 2, 1]),
            "member": [True, False, True, True],
            "ticked": [1, np.nan, 1, np.nan],
            "review": ["a fine old film", "not worth the time", "I slept through it", ""],
            "评论": ["这部电影非常好看", "完全是浪费时间", "我看到一半睡着了", ""],
            "same": [7, 7, 7, 7],
            "empty": [None] * 4,
        }
    )
    assert " ".join(TableEncoder().fit(frame).kinds_.values()) == (
        "number date date category category category category text text"
    )
    assert TableEncoder().fit_transform(frame).shape[0] == 4


def test_numbers_are_filled_and_standardised_but_flags_are_not():
    features = encode({"x": [1, np.nan, 3, -999], "flag": [0, 0, 0, 1]}, missing=["-999"])
    np.testing.assert_allclose(features, [[-(2**0.5), 0], [0, 0], [2**0.5, 0], [0, 1]])
    assert encode({"x": [1, np.nan, 3]}, scale=False).tolist() == [[1], [2], [3]]


def test_dates_are_times():
    train = {"day": ["2024-01-01", "2024-01-03"]}
    assert encode(train, {"day": ["2024-01-04T02:00+02:00", ""]}).tolist() == [[2], [0]]
    assert encode(train, {"day": pd.to_datetime(["2024-01-04"])}).tolist() == [[2]]
    spelled = ["2024/1/4", "04.01.2024", "4 Jan 2024", "04-JAN-2024 00:00", "January 4, 2024"]
    assert encode(train, {"day": spelled}).tolist() == [[2]] * 5
    with pytest.raises(DataError, match="Row 1, column 'day': '01/02/2024' is not a date"):
        encode(train, {"day": ["01/02/2024"]})


def test_one_date_shows_the_order_of_a_columns_days_and_months():
    for first, last, new in [
        ("01/01/2024", "31/01/2024", "01/02/2024"),
        ("1-1-2024", "1/31/2024 12:00 AM", "2/1/2024"),
    ]:
        features = encode({"day": [first, last]}, {"day": [new, f"{new} 12:00 pm", "2024-01-16"]})
        np.testing.assert_allclose(features.ravel(), np.array([16, 16.5, 0]) / 15)
    with pytest.raises(DataError, match="'01/31/2024' is not a date with its day first"):
        encode({"day": ["01/01/2024", "31/01/2024"]}, {"day": ["01/31/2024"]})


def test_typographic_marks_are_the_typed_ones():
    assert encode({"name": ["O'Neil-Fox", "Pat"]}, {"name": ["O’Neil–Fox"]}).tolist() == [[1, 0]]


def test_missing_and_unseen_categories_are_zeros():
    train = {"town": ["Oslo", "Rome", "?"]}
    with pytest.warns(DataWarning, match="new categories, which count as missing\\. New: 'Paris'"):
        features = encode(train, {"town": [" ROME", None, "?", "Paris", "Oslo"]})
    assert features.tolist() == [[0, 1], [0, 0], [0, 0], [0, 0], [1, 0]]
    assert encode(train, {"town": [np.nan]}).tolist() == [[0, 0]]


def test_codes_match_however_pandas_typed_them():
    train = {"zip": ["02134", "10001.0"], "ok": ["TRUE", "false"]}
    features = encode(train, {"zip": [10001, 2134], "ok": [True, False]}, kinds=dict.fromkeys(train, "category"))
    assert features.tolist() == [[0, 1, 0, 1], [1, 0, 1, 0]]


def test_columns_are_matched_by_name():
    train = {"Mass": [1, 3], "width": [10, 30]}
    assert encode(train, {"extra": ["x"], "WIDTH ": [10], "mass": ["3"]}).tolist() == [[1, -1]]
    assert encode({"column 1": [1, 3], "b": [1, 3]}, {"Unnamed: 0": [3], "# b": [1]}).tolist() == [[1, -1]]
    with pytest.raises(DataError, match=r"no column named 'width'\. Did you mean 'widht'"):
        encode(train, {"Mass": [1], "widht": [1]})
    with pytest.raises(DataError, match="Row 2, column 'width': 'wide' is not a number"):
        encode(train, {"Mass": [1, 2], "width": [1, "wide"]})
    with pytest.raises(DataError, match="give a pandas data frame"):
        TableEncoder().fit(pd.DataFrame(train)).transform(np.ones((1, 2)))


def test_an_id_adds_no_features():
    rows = range(100)
    assert encode({"name": [f"u{k}" for k in rows], "x": list(rows)}).shape == (100, 1)
    with pytest.raises(DataError, match="nothing to learn from"):
        encode({"name": [f"u{k}" for k in rows]})


def test_which_columns_are_ids():
    random, order = np.random.default_rng(0), np.arange(60)
    ids = {
        "row": random.permutation(60),
        "customerId": random.integers(0, 40, 60),
        "userid": 1000 + order,
        "invoice no": random.choice(10**6, 60, replace=False),
        "Unnamed: 0.1": order % 30,
        "ticket": [f"s{k}" for k in order],
    }
    others = {
        "price": random.choice(10**6, 60, replace=False),
        "paid": random.choice(10**6, 60, replace=False),
        "Reynolds number": random.choice(10**6, 60, replace=False),
        "year": 1950 + order,
        "x": order,
        "week number": order,
        "season_id": order % 4,
        "index": random.random(60),
    }
    frame = pd.DataFrame(ids | others)
    with pytest.warns(DataWarning, match="as IDs or row numbers: 'row', 'customerId', 'userid', 'invoice no'"):
        assert list(TableEncoder().fit(frame).kinds_) == list(others)
    assert list(TableEncoder(keep=list(ids)).fit(frame).kinds_) == list(frame)


def test_spellings_of_one_category_share_a_feature():
    with pytest.warns(DataWarning, match="'pear', 'Pear.', 'PEAR' are taken as one"):
        features = encode({"fruit": ["pear", "Pear.", "plum", "PEAR", "pear"]})
    assert features.tolist() == [[1, 0], [1, 0], [0, 1], [1, 0], [1, 0]]
    for cells in (["a", "A", "b"], ["1.1", "1.10", "01.1"]):
        assert encode({"code": cells * 2}, kinds={"code": "category"}).sum(axis=0).tolist() == [2, 2, 2]


def test_rare_categories_of_the_training_rows_are_not_called_new():
    assert encode({"berth": [f"B{k}" if k < 80 else f"A{k % 7}" for k in range(200)]}).shape == (200, 7)


@pytest.mark.parametrize(
    ("letters", "settings"), [("abcdefgé ", {}), ("这部电影非常好看", {"analyzer": "char", "ngram_range": (1, 2)})]
)
def test_text_has_scikit_learns_tf_idf(letters, settings):
    random = np.random.default_rng(0)
    cells = ["".join(random.choice(list(letters), 30)).strip() for _ in range(80)] * 2 + [""]
    cells, new = cells[50:], cells[:50]
    peer = TfidfVectorizer(min_df=2, **settings).fit(cells)
    np.testing.assert_allclose(encode({"note": cells}, {"note": new}), peer.transform(new).toarray())


def test_feature_names_and_set_output():
    frame = pd.DataFrame(
        {"x": [1.0, 2, 4], "town": ["a", "b", "a"], "note": ["a fine old film", "old and too long", ""]}, [7, 8, 9]
    )
    encoder = TableEncoder().fit(frame)
    names, want = ["x", "town=a", "town=b", "note:old"], encoder.transform(frame)
    assert encoder.get_feature_names_out().tolist() == names
    pd.testing.assert_frame_equal(
        encoder.set_output(transform="pandas").transform(frame), pd.DataFrame(want, frame.index, names)
    )
    many = pd.DataFrame({"code": [f"c{k % 100}" for k in range(200)]})
    assert sparse.issparse(TableEncoder().fit_transform(many))
    with config_context(transform_output="polars"):
        assert TableEncoder().fit_transform(many).shape == (200, 100)


def test_fit_transform_gives_exactly_what_a_fit_and_then_transform_give():
    X = pd.DataFrame(
        {
            "price": ["1,5", "2,25", None, "4,0"] * 5,
            "day": ["31/01/24", "15/06/71", "01/02/99", None] * 5,
            "colour": ["red", "blue", None, "red"] * 5,
            "note": [f"very very good word{k}" if k % 3 else "a bad one" for k in range(19)] + [None],
            "empty": ["a", "b", None, "c"] * 5,
        }
    )
    kinds = {"price": "number", "day": "day_first_date", "colour": "category", "note": "text", "empty": "text"}
    encoder = TableEncoder(kinds)
    features = encoder.fit_transform(X)
    assert encoder.terms_ == {"note": ["bad", "good", "one", "very"]}
    np.testing.assert_array_equal(features, TableEncoder(kinds).fit(X).transform(X))
    np.testing.assert_array_equal(features[1:2], encoder.transform(X[1:2]))
