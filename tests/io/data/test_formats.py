"""Tables as other programs write them."""

import datetime
import io
import uuid
import warnings
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from xopen import xopen

from mercer import SVC
from mercer.io import DataError, PreparedModel, read_chunks, read_data

pytestmark = pytest.mark.filterwarnings("error::mercer.io.DataWarning")


def read(content, target=None, **options):
    return read_data(io.BytesIO(content.encode() if isinstance(content, str) else content), target, **options)


@pytest.mark.parametrize("separator", " \t,;")
@pytest.mark.parametrize("names", [("1", "2", "3"), ("Mazda RX4", "Datsun 710", "Valiant")])
def test_rs_write_table(separator, names):
    rows = [
        ('"mpg"', '"kind"'),
        *zip([f'"{name}"' for name in names], ("21", "22.8", "NA"), ('"a b"', '"c"', "NA"), strict=True),
    ]
    X, y = read("".join(separator.join(row) + "\n" for row in rows), "kind")
    assert list(X) == ["column 1", "mpg"] and y.tolist() == ["a b", "c", None]
    np.testing.assert_array_equal(X["mpg"], [21, 22.8, np.nan])


@pytest.mark.parametrize(
    "content",
    [
        '18.0   8   307.0\t"chevy malibu"\n15.0   8   350.0\t"buick skylark"\n9.0    4   ?    \t"ford"\n',
        '18.0\t8\t\t307.0\t"chevy malibu"\n15.0\t8\t350.0\t"buick skylark"\n9.0\t\t4\t?\t"ford"\n',
        '  18.0 8 307.0 "chevy malibu"  \n15.0\t8 350.0 "buick skylark"\n 9.0 4 ? ford\n',
    ],
)
@pytest.mark.parametrize("header", ["", "mpg cyl size name\n"])
def test_spaces_mixed_with_tabs(content, header):
    with warnings.catch_warnings(action="ignore"):
        X, _ = read(header + content)
    assert X.fillna(0).to_numpy().tolist() == [
        [18, 8, 307, "chevy malibu"],
        [15, 8, 350, "buick skylark"],
        [9, 4, 0, "ford"],
    ]


def test_spaces_within_cells_between_tabs():
    X, _ = read("town\tsize\twhen\nNew York\t1 234\t2024-01-01 12:00\nLe Mans\t5 678\t2024-01-02 13:00\n")
    assert X["size"].tolist() == [1234, 5678]


def test_spaces_that_mark_thousands_between_tabs():
    assert read("unit price\tlabel\n1 500\tyes\n2 750\tno\n")[0]["unit price"].tolist() == [1500, 2750]


def test_decimal_commas_between_spaces():
    assert read('"a" "b"\n"1" 0,13 0\n"2" 1,5 1\n')[0]["a"].tolist() == [0.13, 1.5]


def test_one_column_of_decimal_commas():
    assert read("mass\n1,5\n2,25\n3\n")[0].to_dict("list") == {"mass": [1.5, 2.25, 3]}


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Москва", "Новосибирск", "Пермь"]),
        ("koi8-r", ["Москва", "Новосибирск", "Пермь"]),
        ("cp1250", ["Łódź", "Gdańsk", "Świętochłowice"]),
        ("cp1250", ["Plzeň", "České Budějovice", "Přerov"]),
        ("cp1252", ["Århus", "São Paulo", "Besançon"]),
        ("cp1252", ["Köln", "Gießen", "München"]),
        ("cp1252", ["£5 note", "café", "it’s"]),
        ("cp1252", ["5 µg/m³", "20 °C"]),
        ("cp1253", ["Αθήνα", "Θεσσαλονίκη", "Πάτρα"]),
        ("cp932", ["東京都", "大阪府", "さいたま市"]),
        ("gbk", ["北京市", "上海市", "广州市"]),
    ],
)
@pytest.mark.parametrize("ascii_rows", [0, 50_000])
def test_code_pages(encoding, words, ascii_rows):
    towns = ["Oslo"] * ascii_rows + words * 5
    content = "size,town\n" + "".join(f"{k},{town}\n" for k, town in enumerate(towns))
    assert read(content.encode(encoding))[0]["town"].tolist() == towns


def test_zstd(tmp_path):
    with xopen(tmp_path / "t.csv.zst", "wt", threads=0) as file:
        file.write("a,b\n1,2\n")
    assert read_data(tmp_path / "t.csv.zst")[0].to_dict("list") == {"a": [1], "b": [2]}


@pytest.mark.parametrize("labels", ["3,8", "3, 8", "1,2,5"])
@pytest.mark.parametrize("first", ["", "4 2:1\n"])
def test_multi_label_libsvm_text_is_refused_as_such(labels, first):
    with pytest.raises(DataError, match="multi-label"):
        read(f"{first}{labels} 1:0.5 20:1\n4 2:1 7:1\n")


ARFF = """% A comment, with commas
@RELATION fruit
@attribute 'net mass' REAL
@attribute grade {1,2,3}
@attribute picked date "yyyy-MM-dd"
@attribute note string
@attribute kind {pear,'red plum'}
@data
1.5,1,2024-01-31,'ripe, soft',pear
% between rows
?,3,?,?,'red plum'
{0 2, 2 2024-02-01, 3 hard, 4 'red plum'}
"""


def test_arff():
    X, y = read(ARFF, "kind")
    assert y.tolist() == ["pear", "red plum", "red plum"]
    np.testing.assert_array_equal(X["net mass"], [1.5, np.nan, 2])
    assert X["grade"].tolist() == ["1", "3", "1"] and X["note"].fillna("").tolist() == ["ripe, soft", "", "hard"]
    kinds = PreparedModel(SVC()).fit(X, y).preparation_.kinds_
    assert kinds == {"net mass": "number", "grade": "category", "picked": "date", "note": "category"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.5,1", "1.5,7", "line 9"),
        ("1.5,1", "x,1", "line 9"),
        (",pear\n", "\n", "line 9"),
        ("REAL", "relational", "line 3"),
    ],
)
def test_a_fault_in_arff_names_its_line(old, new, message):
    with pytest.raises(DataError, match=f"not well-formed ARFF.*{message}"):
        read(ARFF.replace(old, new))


def test_arff_as_people_type_it():
    X, y = read(
        "@relation\tr\n@attribute\ta\tinteger [0, 9] % size\n@attribute y{NA,Asia}\n@data\n1.5,NA\n" + "2,Asia\n" * 20,
        "y",
        missing=["NA"],
    )
    assert X["a"][0] == 1.5 and y[0] is None


def workbook(*rows, edit=lambda xml: xml):
    book, saved, packed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(saved)
    with zipfile.ZipFile(saved) as archive, zipfile.ZipFile(packed, "w") as edited:
        for name in archive.namelist():
            edited.writestr(name, edit(archive.read(name)))
    return packed.getvalue()


def test_a_workbooks_escapes_and_durations():
    rows = [["a_x000D_\nb", datetime.timedelta(hours=26)], ["c_x000D_\n", datetime.timedelta(seconds=90)]]
    assert read(workbook(["note", "wait"], *rows))[0].to_numpy().tolist() == [["a\nb", 93600], ["c", 90]]
    with pytest.raises(DataError, match="line 5, column 'wait'"):
        read(workbook(["note", "wait"], *rows, ["d", 5], ["e", "long"]))


def test_a_formula_needs_a_saved_value():
    def saved(value, kind=b""):
        def edit(xml):
            xml = xml.replace(b"<v />", b"<v/>").replace(b"<v></v>", b"<v/>").replace(b"<v/>", b"<v>%b</v>" % value)
            return xml.replace(b'<c r="B3"', b'<c r="B3"' + kind)

        return workbook(["a", "b"], [1, 2], [3, "=A3*2"], edit=edit)

    assert read(saved(b"6"))[0]["b"].tolist() == [2, 6]
    assert read(saved(b"", b' t="str"'))[0]["b"].isna().tolist() == [False, True]
    for value in (b"", b"0"):
        with pytest.raises(DataError, match="the formula in B3 has no saved value"):
            read(saved(value))


@pytest.fixture
def typed():
    random, n = np.random.default_rng(0), 60
    return pd.DataFrame(
        {
            "x": random.normal(size=n),
            "code": pd.Categorical(random.choice(["01", "02", "10"], n)),
            "grade": pd.Categorical(random.choice([1, 5, 9], n)),
            "wait": pd.to_timedelta(random.integers(0, 9999, n), "s"),
            "when": pd.date_range("2020-01-01", periods=n, freq="31h", tz="Asia/Tokyo"),
            "day": [datetime.date(2020, 1, 1) + datetime.timedelta(k) for k in range(n)],
            "month": pd.period_range("2020-01", periods=n, freq="M"),
            "ok": pd.array([True, False, None] * 20, "boolean"),
            "count": pd.array([1, None, 7] * 20, "Int64"),
            "a.b": random.choice(["p", "q"], n),
            "y": pd.Categorical(np.arange(n) % 2),
        },
        pd.Index(random.normal(size=n), name="weight"),
    )


def test_a_parquet_file_is_prepared_as_its_frame_is(typed):
    X, y = read(typed.to_parquet(), "y")
    assert y.tolist() == typed["y"].tolist()
    rows = typed.drop(columns="y")
    from_file, from_frame = (PreparedModel(SVC()).fit(table, y) for table in (X, rows))
    for table in (X, rows):
        np.testing.assert_allclose(from_file.features(table), from_frame.features(rows), atol=1e-12)


def test_a_folder_of_parts_is_one_table(typed, tmp_path):
    for k in range(12):
        part = typed[5 * k : 5 * k + 5]
        (part.assign(count=None) if k == 0 else part).to_parquet(tmp_path / f"part.{k}.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read_data(tmp_path, "y")[0]["x"].tolist() == typed["x"].tolist()
    assert np.concatenate([X["x"] for X, _ in read_chunks(tmp_path)]).tolist() == typed["x"].tolist()
    (tmp_path / "notes.txt").write_text("a,b\n1,2\n")
    with pytest.raises(DataError, match="not a readable Parquet file or folder"):
        read_data(tmp_path)


def test_a_folder_split_by_a_column(tmp_path):
    pd.DataFrame({"x": [1.0, 2, 3], "site": ["a", "b", "a"]}).to_parquet(tmp_path / "t", partition_cols=["site"])
    assert read_data(tmp_path / "t")[0].to_numpy().tolist() == [[1, "a"], [3, "a"], [2, "b"]]
    (tmp_path / "none").mkdir()
    with pytest.raises(DataError, match="is empty"):
        read_data(tmp_path / "none")


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="pyarrow has had UUIDs since 18")
def test_parquets_uuids_are_text():
    key, stream = uuid.UUID(int=2**127 + 255), io.BytesIO()
    parquet.write_table(pa.table({"key": pa.array([key.bytes], pa.uuid()), "raw": [b"\xff"]}), stream)
    assert read(stream.getvalue())[0]["key"].tolist() == [str(key)]


@pytest.mark.parametrize(
    ("cells", "want"),
    [
        ([" $(4,533.75)", " $-   ", " $1,200.50 "], [-4533.75, 0, 1200.5]),
        (["(4,533.75)", " -   ", "1,200.50"], [-4533.75, 0, 1200.5]),
        (["-4.533,75 €", "- €", "1.200,50 €"], [-4533.75, 0, 1200.5]),
        (["EUR 5", "7,50 zł", "12 kr"], [5, 7.5, 12]),
        (["12,-", "13,50", "7,50 SEK"], [12, 13.5, 7.5]),
        (["1", "2", ">2"], ["1", "2", ">2"]),
        (["($12)", "US$ 5", "-£3"], [-12, 5, -3]),
        (["<0.5", "≥ 90", "7", "8"], [0.5, 90, 7, 8]),
        (["<30", ">30", "<30"], ["<30", ">30", "<30"]),
    ],
)
def test_amounts_and_bounds(cells, want):
    assert read(pd.DataFrame({"v": cells, "k": "x"}).to_csv(index=False))[0]["v"].tolist() == want


@pytest.mark.parametrize("separator", ",;\t")
def test_one_cell_does_not_change_how_other_columns_are_read(separator):
    frame = pd.DataFrame({"mass": [f"{5 + k / 7:.3f}" for k in range(30)], "rooms": ["1,3", *"12" * 14, "3"]})
    assert read(frame.to_csv(index=False, sep=separator))[0]["mass"].tolist() == frame["mass"].astype(float).tolist()


@pytest.mark.parametrize("separator", ";\t")
def test_points_that_may_mark_thousands_are_asked_about(separator):
    content = "rent;rooms\n850;2\n1.200;3\n1.475;4\n".replace(";", separator)
    with pytest.raises(DataError, match=r"line 3, column 'rent': the point in '1.200' may mark decimals or thousands"):
        read(content)
    assert read(content, decimal=",")[0]["rent"].tolist() == [850, 1200, 1475]
    assert read(content.replace("1.200", "1.2"))[0]["rent"].tolist() == [850, 1.2, 1.475]
