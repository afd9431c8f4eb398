import csv
import datetime
import decimal
import gzip
import io
import random
import subprocess
import sys
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest

from mercer.io import DataError, DataWarning, read_chunks, read_data
from mercer.io.data import delimited, source

pytestmark = pytest.mark.filterwarnings("error::mercer.io.DataWarning")

CLEAN = "mass,price,town,kind\n1.5,1200.5,Århus,pear\n-3,,Oslo,plum\n0.125,7,,pear\n"
FRAME = pd.DataFrame({"mass": [1.5, -3, 0.125], "price": [1200.5, np.nan, 7], "town": ["Århus", "Oslo", None]})


def read(content, target=None, **options):
    return read_data(io.BytesIO(content.encode() if isinstance(content, str) else content), target, **options)


def assert_clean(X, y):
    pd.testing.assert_frame_equal(X.rename(columns=str.lower), FRAME, check_exact=True)
    assert y.tolist() == ["pear", "plum", "pear"]


SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces around cells": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands spaces": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1\u202f200"),
    "thousands commas": CLEAN.replace("1200.5", '"$1,200.50"'),
    "accountant's minus": CLEAN.replace("-3", "(3)"),
    "typographic minus": CLEAN.replace("-3", "−３"),
    "percent": CLEAN.replace("0.125", "12.5%"),
    "question marks": CLEAN.replace(",,", ",?,"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "a dash for no number": CLEAN.replace("-3,,", "-3,-,"),
    "names in capitals": CLEAN.replace("mass,price,town,kind", " MASS ,Price,town ,Kind "),
    "decomposed accents": CLEAN.replace("Å", "A\u030a"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n  \n") + ",,,\n,,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("r\n", "r,\n").replace("m\n", "m,\n"),
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "code fence": f"```csv\n{CLEAN}```\n",
    "NumPy's header": "# " + CLEAN,
    "Excel's Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "Windows-1252, compressed": gzip.compress(CLEAN.encode("cp1252")),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(name):
    assert_clean(*read(SPELLINGS[name], "kind"))


@pytest.mark.parametrize("notes", [['"open', "b", "c"], ['"open', "b", 'shut"'], ['"open', '"again', 'a "b" c']])
def test_a_stray_quote_between_tabs_is_a_character(notes):
    assert read("id\tnote\n" + "".join(f"{k}\t{note}\n" for k, note in enumerate(notes)))[0]["note"].tolist() == notes


def test_a_quoted_cell_between_tabs_may_span_lines():
    assert read('id\tnote\n1\t"a\nb\tc\n""d"""\n2\te\n')[0]["note"].tolist() == ['a\nb\tc\n"d"', "e"]
    assert read('id\tnote\tx\n1\t"a\nb"\t5\n')[0]["note"].tolist() == ["a\nb"]


def test_a_column_with_no_name_and_no_cells_is_no_column():
    content = ",a,b,\n" + ",1,2,\n" * 150
    assert [list(X) for X, _ in read_chunks(io.BytesIO(content.encode()))] == [["a", "b"]]
    with pytest.warns(DataWarning, match="no name is skipped.*line 152"):
        assert read(content + ",1,2,note\n")[0].shape == (151, 2)


@pytest.mark.parametrize("target", ["kind", None])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Fruit survey\n" + CLEAN, "starts on line 2"),
        ("Fruit survey,,,\n,,,\n" + CLEAN, "starts on line 3"),
        ("# Exported: 2020-01-01, by us\n# Rows: 3\n" + CLEAN, "starts on line 3"),
        ("Measures,,Details,\n" + CLEAN, "starts on line 2"),
        (CLEAN.replace("kind\n", "kind\n-,---,,\n"), "line 2: a row of dashes"),
        (CLEAN.replace("kind\n", "kind\nkg,EUR,,\n"), "line 2: a row of units"),
        (CLEAN + "Total,1207.5,,\n", "line 5: the last row holds totals"),
        (CLEAN.replace("plum\n", "plum\n,,,\n"), "line 4: a row whose cells are all empty"),
    ],
)
def test_what_is_not_data_is_skipped_aloud(content, message, target):
    with pytest.warns(DataWarning, match=message):
        X, y = read(content, target)
    assert_clean(X, y if target else X.pop("kind"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of data"),
        ("a,a\n1,2\n", "line 1: two columns are named 'a'"),
        ("a,b\n1,2\n3\n4,5\n", "line 3 has 1 cell, but the table has 2 columns"),
        ("a,b\n1,2\n3,4,5\n4,5\n", "line 3 has 3 cells"),
        ('a,b\n1,"x\ny"\n\n2,z\nabout 3,z\n', "line 6, column 'a': 'about 3' is not a number"),
        ("a,b\n1,2\n3,inf\n", "line 3, column 'b': the number is infinite"),
        ("a,b\n1,2\n3," + "9" * 400 + "\n", "line 3, column 'b': the number is infinite"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: a quote"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "line 2: a quote"),
        ("a;b\n1,234;1\n5,678;2\n", "line 2, column 'a': the comma in '1,234' may mark"),
        ("a;b\n1.5;1\n2,5;2\n", "line 3, column 'a': '2,5' is not a number when"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "Save it as xlsx or CSV"),
        (b"PK\x03\x04 and no more", "not a readable xlsx"),
        (b"PAR1\x15 and no more", "not a readable Parquet"),
        (bytes(range(128)), "is not text"),
    ],
)
def test_errors_name_the_place_and_cause(content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_errors_name_the_file_and_suggest_a_column(tmp_path):
    (tmp_path / "fruit.csv").write_text(CLEAN, encoding="utf-8")
    with pytest.raises(DataError, match=r"fruit\.csv has no column named 'knid'\. Did you mean 'kind'"):
        read_data(tmp_path / "fruit.csv", "knid")


@pytest.mark.parametrize(
    ("content", "options", "want"),
    [
        ("a;b\n1.234;0,5\n", {}, 1234),
        ("a;b\n1.234;0.5\n", {}, 1.234),
        ("a;b\n1,234;0,5\n", {}, 1.234),
        ("a;b\n1,234;0.5\n", {}, 1234),
        ("a;b\n1,234;1\n", {"decimal": ","}, 1.234),
        ("a;b\n1,234;1\n", {"decimal": "."}, 1234),
        ("a;b\n1.234;1\n", {"decimal": ","}, 1234),
    ],
)
def test_other_columns_or_the_user_settle_the_decimal_mark(content, options, want):
    assert read(content, **options)[0]["a"].tolist() == [want]


def test_a_file_with_no_header_loses_no_row():
    for content in ("5.1,3.5,a\n4.9,3,b\n", "5.1  3.5 a\n 4.9\t3 b\n"):
        with pytest.warns(DataWarning, match="no header"):
            X, y = read(content, "3")
        assert X.to_numpy().tolist() == [[5.1, 3.5], [4.9, 3]]
        assert y.tolist() == ["a", "b"]
    assert read("x,y\nz,w\n", header=0)[0].shape == (2, 2)


def test_numbers_can_name_columns():
    assert list(read("0,1,2\n0.5,0.25,1\n0.1,3,0\n")[0]) == ["0", "1", "2"]
    assert list(read("400,415,kind\n0.5,0.25,a\n0.1,3,b\n", "kind")[0]) == ["400", "415"]
    assert list(read('A "title\n1990,2005\n7,8\n', header=2)[0]) == ["1990", "2005"]


def test_an_unnamed_column_does_not_hide_the_header():
    assert list(read(",a,b\nr1,x,y\nr2,z,w\n")[0]) == ["column 1", "a", "b"]
    assert list(read("a,,b\n1,2,3\n4,5,6\n")[0]) == ["a", "column 2", "b"]


def test_options_for_cells():
    X, _ = read("zip,age,note\n02134,-999,x\n10001,40,y\n", categorical="ZIP", missing=["-999"], drop=["note"])
    assert X["zip"].tolist() == ["02134", "10001"]
    np.testing.assert_array_equal(X.drop(columns="zip"), [[np.nan], [40]])


def test_categories_that_look_like_numbers_or_nothing():
    with pytest.warns(DataWarning, match="line 4, column 'doors': '5more' is not a number, so"):
        X, _ = read("doors,sign,ok\n2,-,TRUE\n4,None,false\n5more,+,True\n2,-,?\n5more,+,true\n")
    assert X["doors"].tolist() == ["2", "4", "5more", "2", "5more"]
    assert X["sign"].tolist() == ["-", "None", "+", "-", "+"]
    assert X["ok"].tolist() == [True, False, True, pd.NA, True]


def test_one_column_of_long_text():
    long = "word, " * 50_000 + "end"
    assert read(f'text\n"{long}"\n""\nshort, plain\n', format="csv")[0]["text"].fillna("").tolist() == [
        long,
        "",
        "short, plain",
    ]


def test_parquet(tmp_path):
    typed = FRAME.assign(kind=pd.Categorical(["pear", "plum", "pear"])).set_axis([7, 3, 5])
    typed["mass"] = [decimal.Decimal(str(value)) for value in FRAME["mass"]]
    typed.to_parquet(tmp_path / "fruit.parquet")
    assert_clean(*read_data(tmp_path / "fruit.parquet", "Kind"))
    assert_clean(*read(gzip.compress((tmp_path / "fruit.parquet").read_bytes()), "kind"))
    assert_clean(*next(read_chunks(tmp_path / "fruit.parquet", "kind")))
    with pytest.raises(DataError, match="'v' holds list"):
        read(pd.DataFrame({"v": [[1, 2]]}).to_parquet())


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["day", "note"])
    book.active.append([datetime.datetime(2024, 1, 31), 'said "no",\nthen left'])
    book.active.append([datetime.datetime(2024, 2, 1)])
    page = book.create_sheet("Fruit")
    for row in [["Survey"], [], *csv.reader(CLEAN.splitlines())]:
        page.append([float(cell) if cell[-1:].isdigit() else cell or None for cell in row])
    book.save(tmp_path / "fruit.xlsx")
    with pytest.warns(DataWarning, match="starts on line 3"):
        assert_clean(*read_data(tmp_path / "fruit.xlsx", "kind", sheet="fruit"))
    with pytest.warns(DataWarning, match="Choose with --sheet"):
        X, _ = read_data(tmp_path / "fruit.xlsx")
    assert X.fillna("").to_numpy().tolist() == [["2024-01-31", 'said "no",\nthen left'], ["2024-02-01", ""]]


def test_a_workbook_may_hold_numbers_as_text():
    stream = io.BytesIO()
    pd.DataFrame({"typed": ["1,5", "1.234"], "stored": [1.234, 2.0]}).to_excel(stream, index=False)
    assert read(stream.getvalue())[0].to_numpy().tolist() == [[1.5, 1.234], [1234, 2]]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[xlsx\]"'):
        read(b"PK\x03\x04")


def test_chunks_add_up_to_the_file_and_keep_its_decimal_mark(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 100)
    monkeypatch.setattr(delimited, "_CHUNK_ROWS", 50)
    chunks = list(read_chunks(io.BytesIO(b"a;y\n" + b"0,5;p\n" * 200 + b"1,234;q\n" * 200 + b"1.234;p\n" * 200), "y"))
    assert len(chunks) > 5
    assert np.concatenate([X["a"] for X, _ in chunks]).tolist() == [0.5] * 200 + [1.234] * 200 + [1234] * 200


@pytest.mark.parametrize("seed", range(40))
def test_what_the_csv_module_writes_comes_back(seed):
    rng = random.Random(seed)
    words = ["a" + "".join(rng.choices("bé ,;\t|\"\n#'", k=rng.randint(0, 6))) + "z" for _ in range(30)]
    numbers = [rng.gauss(0, 1) * 10 ** rng.randint(-20, 20) for _ in words]
    stream = io.StringIO()
    writer = csv.writer(stream, delimiter=rng.choice(",;\t|"), quoting=rng.choice([0, 1, 2]))
    writer.writerows([("word", "number", "again"), *zip(words, numbers, words, strict=True)])
    X, y = read(stream.getvalue(), "number")
    assert X["word"].tolist() == X["again"].tolist() == words
    assert y.tolist() == numbers


@pytest.mark.parametrize(
    "sample", [CLEAN, SPELLINGS["thousands points"], SPELLINGS["all quoted"], SPELLINGS["tabs"], "1 1:2\n0 3:4\n"]
)
def test_any_bytes_give_data_or_a_clear_error(sample):
    rng = random.Random(sample)
    pieces = [bytes([byte]) for byte in b'019.,;:\t\n\r "-e#\0\xff\xc3'] + [b"", b"sep=", b"NA", b"\xff\xfe"]
    read_well = 0
    for _ in range(400):
        content = bytearray(sample.encode() if rng.random() < 0.9 else rng.randbytes(rng.randint(1, 30)))
        for _ in range(rng.randint(1, 6)):
            at = rng.randrange(len(content) + 1)
            content[at : at + rng.choice([0, 1, 1, 9])] = rng.choice(pieces)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DataWarning)
                X, _ = read(bytes(content))
        except DataError as error:
            assert str(error).startswith("the stream"), content
        else:
            assert X.shape[0] > 0, content
            read_well += 1
    assert read_well > 10


def test_csv_needs_no_extra():
    code = (
        "import io, sys; sys.modules['pyarrow'] = sys.modules['openpyxl'] = None;"
        "from mercer.io import read_data; assert read_data(io.BytesIO(b'a,b\\n1,x'))[0].shape == (1, 2)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
