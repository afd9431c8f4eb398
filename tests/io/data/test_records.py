"""Which lines of a table are its header, its data, or neither."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest

from mercer.io import DataError, DataWarning, read_chunks, read_data
from mercer.io.data import delimited, source

pytestmark = pytest.mark.filterwarnings("error::mercer.io.DataWarning")


def read(content, target=None, **options):
    return read_data(io.StringIO(content), target, **options)[0]


def sales(n):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "region": np.repeat(["north", "south", "east"], n // 3),
            "shop": [f"shop {k}" for k in range(n)],
            "year": random.integers(2019, 2022, n),
            "units": random.integers(1, 90, n),
            "profit": random.normal(20, 50, n).round(2),
        }
    )


def summary(rows, first, second="", how="sum"):
    return f"{first},{second},,{rows['units'].agg(how):.6g},{rows['profit'].agg(how):.2f}\n"


def by_region(frame, line):
    return "".join(
        rows.to_csv(index=False, header=False) + line(name, rows) for name, rows in frame.groupby("region", sort=False)
    )


HEADER = "region,shop,year,units,profit\n"
LAYOUTS = {
    "total": lambda f, rows: rows + summary(f, "Total"),
    "total in capitals, in the second column": lambda f, rows: rows + summary(f, "", "TOTAL:"),
    "total on top": lambda f, rows: summary(f, "Total") + rows,
    "total with no label": lambda f, rows: rows + summary(f, ""),
    "total and mean": lambda f, rows: rows + summary(f, "Sum") + summary(f, "Average", how="mean"),
    "pandas' margin": lambda f, rows: rows + summary(f, "All"),
    "German total": lambda f, rows: rows + ",,,,\n" + summary(f, "Insgesamt"),
    "total in another language": lambda f, rows: rows + summary(f, "Razem"),
    "a note right below": lambda f, rows: rows + "Figures are provisional,,,,\n",
    "mean and deviation": lambda f, rows: rows + summary(f, "Mean", how="mean") + summary(f, "SD", how="std"),
    "a stamp": lambda f, rows: rows + "\nGenerated,2024-01-31\n",
    "subtotals": lambda f, rows: by_region(f, lambda name, part: summary(part, name, "Subtotal")),
    "Excel's subtotals": lambda f, rows: (
        by_region(f, lambda name, part: summary(part, f"{name} Total")) + summary(f, "Grand Total")
    ),
    "subtotals among the shops": lambda f, rows: by_region(f, lambda name, part: summary(part, name, f"Total {name}")),
    "total above notes": lambda f, rows: rows + summary(f, "Total") + "Source: our survey,,,,\n* rounded figures,,,,\n",
    "notes": lambda f, rows: rows + "\nFigures are provisional, and may change\nPrinted by the head office\n",
    "padded notes": lambda f, rows: rows + ",,,,\nFigures are provisional,,,,\n,Printed by the head office,,,\n",
    "a note with as many commas as a row": lambda f, rows: rows + "Source: shops, tills, books, banks, and so on\n",
    "a count of rows": lambda f, rows: rows + f"({len(f)} rows affected)\n",
    "units": lambda f, rows: ",,AD,pcs,EUR\n" + rows,
    "units in brackets": lambda f, rows: "[-],[-],[a],[1000],[m2]\n" + rows,
    "names in two languages": lambda f, rows: "Gebiet,Laden,Jahr,Stück,Gewinn\n,,,pcs,EUR\n" + rows,
    "a repeated header": lambda f, rows: by_region(f, lambda name, part: HEADER * (name != "east")),
    "a comment": lambda f, rows: by_region(f, lambda name, part: f"# end of {name}\n"),
}


@pytest.mark.parametrize("n", [30, 3000])
@pytest.mark.parametrize("name", LAYOUTS)
def test_what_is_not_data_is_left_out_aloud(name, n):
    frame = sales(n)
    with pytest.warns(DataWarning, match=r"line \d+: .* skipped"):
        X = read(HEADER + LAYOUTS[name](frame, frame.to_csv(index=False, header=False)))
    pd.testing.assert_frame_equal(X, frame)


def test_totals_among_decimal_commas_and_in_a_column_of_numbers():
    with pytest.warns(DataWarning, match="line 4: this row holds totals, so it is skipped, with 1 more"):
        X = read("year;cost\n2019;1,5\n2020;1.002,25\nSumme;1.003,75\n2021;3,5\n2022;4\nSumme;7,5\n")
    assert X.to_dict("list") == {"year": [2019, 2020, 2021, 2022], "cost": [1.5, 1002.25, 3.5, 4]}


@pytest.mark.parametrize("word", ["Total", "Subtotal", "all", "average", "total loss", "Sum 41"])
@pytest.mark.parametrize("rows", [[7], slice(3, None, 4)])
def test_a_category_that_sounds_like_a_total_stays(word, rows):
    frame = sales(60)
    frame.loc[rows, "region"] = word
    pd.testing.assert_frame_equal(read(frame.to_csv(index=False)), frame)


@pytest.mark.parametrize("seed", range(30))
def test_no_row_of_small_counts_is_taken_for_a_total(seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.poisson(random.choice([0.1, 0.5, 2]), (random.integers(6, 30), 12))).add_prefix("x")
    assert len(read(frame.to_csv(index=False))) == len(frame)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,a,b\np,1,2\nq,3,4\nr\n", "line 4 has 1 cell"),
        ("name,a,b\np,1,2\nq,3,4\nNew York,5\n", "line 4 has 2 cells"),
        ("name,a,b\np,1,2\nsee below\nq,3,4\nr,5,6\n", "line 3 has 1 cell"),
        ("name,a,b\np,unknown,unknown\nq,3,4\nr,5,6\n", "line 2, column 'a': 'unknown' is not a number"),
        ("name,a\np,about 3\nq,3\nr,5\n", "line 2, column 'a': 'about 3' is not a number"),
        ("name,a,b\np,1,\nq,3\nr,5,6,\ns,7,8\n", "line 3 has 2 cells"),
        ("kind,a\n" + "p,1\n" * 5000 + "q,x\n", "line 5002, column 'a'"),
    ],
)
def test_a_damaged_row_is_refused_and_not_skipped(content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_subtotals_with_points_for_thousands():
    with pytest.warns(DataWarning, match="holds totals"):
        X = read("site;cost;share\n" + "a;850;0,5\nb;4.760;0,2\nNord Ergebnis;5.610;\n" * 3)
    assert X["cost"].tolist() == [850, 4760] * 3


def test_a_last_class_named_total_stays():
    assert len(read("age,damage\n1,Partial\n2,Minor\n4,Total\n")) == 3


@pytest.mark.parametrize("name", ["total with no label", "pandas' margin", "subtotals", "Excel's subtotals"])
def test_totals_are_found_across_chunks(monkeypatch, name):
    monkeypatch.setattr(source, "BLOCK_BYTES", 500)
    monkeypatch.setattr(delimited, "_CHUNK_ROWS", 100)
    frame = sales(900)
    content = HEADER + LAYOUTS[name](frame, frame.to_csv(index=False, header=False))
    with pytest.warns(DataWarning, match="holds totals"):
        assert sum(len(X) for X, _ in read_chunks(io.StringIO(content))) == 900


def test_wavelengths_in_uneven_steps_are_a_header():
    assert list(read("kind,400.5,402.4,404.4,406.3\na,0.1,0.2,0.3,0.2\nb,0.4,0.5,0.3,0.2\n"))[1] == "400.5"


def test_one_column_with_unquoted_commas_has_no_row_names():
    with pytest.raises(DataError, match="line 2 has 2 cells"):
        read("town\nParis, Texas\nRome, Italy\n", "town")


def test_a_last_row_that_repeats_one_large_row_is_no_total():
    assert len(read("a,b\n9,7\n" + "1e-9,2e-9\n" * 20 + "9,7\n")) == 22


def test_a_common_word_among_many_numbers_is_refused():
    with pytest.raises(DataError, match="'unknown' is not a number"):
        read("size\n" + "".join(f"{k % 15 if k % 12 else 'unknown'}\n" for k in range(1, 61)))


def test_a_column_that_doubles_has_no_total():
    assert len(read("size\n1\n" + "".join(f"{2**k}\n" for k in range(30)))) == 31


def test_rows_of_text_with_no_label_are_no_notes():
    assert len(read("text,label\nfine old film,good\n\nnot worth it,\nslept through it,\n")) == 3


@pytest.mark.parametrize("years", [[2019, 2020, 2021], [1990, 2000, 2005, 2023], [2020, 2010, 2015], [2021]])
@pytest.mark.parametrize("named", [True, False])
def test_a_header_of_years_is_a_header(years, named):
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 900, (30, len(years))), columns=map(str, years))
    frame = frame.assign(country=[f"land {k}" for k in range(30)]) if named or len(years) == 1 else frame
    pd.testing.assert_frame_equal(read(frame.to_csv(index=False)), frame)


def test_a_first_row_of_years_is_data():
    with pytest.warns(DataWarning, match="no header"):
        assert len(read("".join(f"p{k},{1950 + k},{1960 + 2 * k}\n" for k in range(30)))) == 30


def test_a_table_of_words_keeps_its_first_row():
    rows = np.random.default_rng(0).choice(["red", "tan", "oval", "flat", "wood", "lawn"], (60, 5))
    content = "".join(",".join(row) + "\n" for row in rows)
    with pytest.warns(DataWarning, match="no header"):
        assert read(content).to_numpy().tolist() == rows.tolist()
    assert read("a,b,c,d,e\n" + content).to_numpy().tolist() == rows.tolist()
    messages = "".join(f"{('ham', 'spam')[k % 2]}\tmessage number {k}\n" for k in range(40))
    assert len(read("spam\ttext\n" + messages, "spam")) == 40
    with pytest.raises(DataError, match="may hold names or data"):
        read(messages)
    with pytest.raises(DataError, match=r"line 1 may hold names or data. Give --header 1, or --header 0"):
        read("red,tan,c,d,e\n" + content)


@pytest.mark.parametrize("ending", ["", "\nSource: our survey\n", "Total,,,1\n"])
def test_chunks_give_the_rows_of_the_whole(monkeypatch, ending):
    monkeypatch.setattr(source, "BLOCK_BYTES", 64)
    monkeypatch.setattr(delimited, "_CHUNK_ROWS", 20)
    rows = "".join(
        f'r{k},"a\n{"b, c" * (k % 50)}\n\nd",{("yes", "Yes", "NA")[k % 3]},{k}\n' + "\n" * (k % 7 == 0)
        for k in range(400)
    )
    content = "name,note,y,x\n" + rows + ending
    with warnings.catch_warnings(action="ignore"):
        chunks, (X, y) = list(read_chunks(io.StringIO(content), "y")), read_data(io.StringIO(content), "y")
        assert len(chunks) > 20 and X["x"].tolist() == list(range(400))
        pd.testing.assert_frame_equal(pd.concat([part for part, _ in chunks], ignore_index=True), X)
        assert len(set(np.concatenate([part for _, part in chunks]))) == len(set(y)) == 2
        with pytest.raises(DataError, match=f"line {content[: -len(ending) or None].count(chr(10)) + 1} has 2 cells"):
            list(read_chunks(io.StringIO("name,note,y,x\n" + rows + "1,2\n")))


def test_long_columns_of_words_are_tidied_as_short_ones_are():
    cells = [[f" A\u030a{k} ", "? ", f"w{k}"][min(2, k % 20)] for k in range(3000)]
    content = "word,x\n" + "".join(f"{cell},1\n" for cell in cells)
    want = [[f"Å{k}", "", f"w{k}"][min(2, k % 20)] for k in range(3000)]
    assert read(content)["word"].fillna("").tolist() == want


def test_a_cell_of_very_many_lines_does_not_hide_the_separator():
    assert read('a;note\n1;"' + "a line, of prose\n" * 500 + '"\n2;x\n')["a"].tolist() == [1, 2]


def test_a_quote_left_open_in_the_header_is_named():
    with pytest.raises(DataError, match="line 1: a quote"):
        read('a,"b\n1,2\n')
