"""From a table as people save it to predictions that line up with its rows."""

import csv
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mercer

N = 60
RANDOM = np.random.default_rng(0)
A, B = (RANDOM.normal(size=N) + 6 * (np.arange(N) % 2) + 3).round(2), RANDOM.normal(5, 1, N).round(2)
KIND = ["low", "high"] * (N // 2)


def write(name, /, sep=",", encoding="utf-8", **columns):
    pd.DataFrame(columns).to_csv(name, index=False, sep=sep, encoding=encoding)


def column(result, name="prediction"):
    return [row[name] for row in csv.DictReader(result.out.splitlines())]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("name,a,b\n,,\np,3,5\n,,\nq,9,5\n,,\n", ["", "p", "", "q", ""]),
        ("name,a,b\n-,-,-\np,3,5\nq,9,5\n", ["-", "p", "q"]),
        ("name,a,b\n#1 shop,3,5\n#2 shop,,\n", ["#1 shop", "#2 shop"]),
        ("name,a,b\np,3,5\nq,Total,5\n", ["p", "q"]),
        ("name,a,b\np,3,5\n#fail at https://t.example,,\n", ["p", "#fail at https://t.example"]),
        ("name,a,b\np,3,5\n,,\nData are provisional,,\n", ["p"]),
        ("name,a,b\nNA,?,?\nNew York,,\n", ["NA", "New York"]),
        ("name,a,b\np,3,2\nq,6,3\nTotal,9,5\n", ["p", "q", "Total"]),
        ("name,a,b\np,3,2\nSubtotal,3,2\nq,6,3\n\n", ["p", "Subtotal", "q"]),
        ("Survey\n\nname,a,b\n---,---,---\n,cm,kg\np,3,2\n\nq,6,3\nname,a,b\nr,1,1\n\nSource: us\n", ["p", "q", "r"]),
    ],
)
def test_predict_writes_a_row_for_each_row(run, content, names):
    write("t.csv", a=A, b=B, y=KIND)
    run("train t.csv -o m.mercer")
    Path("new.csv").write_text(content)
    assert column(run("predict m.mercer new.csv --keep name"), "name") == names


def test_predict_gives_a_total_among_dates_a_row(run):
    write("t.csv", day=[*pd.date_range("2024-01-01", periods=N).astype(str), "Total"], a=[*A, A.sum()], y=[*KIND, ""])
    run("train t.csv -o m.mercer")
    assert len(column(run("predict m.mercer t.csv"))) == N + 1


def test_predict_takes_no_row_of_words_for_units_unless_training_had_one(run):
    write("t.csv", name="p", a=A, b=B, y=KIND)
    run("train t.csv -o m.mercer")
    Path("new.csv").write_text("name,a,b\ntext,<LOD,n.d.\np,3,5\np,9,5\n")
    assert "line 2, column 'a'" in run("predict m.mercer new.csv", status=1).err
    Path("t.csv").write_text(Path("t.csv").read_text().replace("y\n", "y\ntext,cm,kg,text\n"))
    run("train t.csv -o m.mercer")
    assert column(run("predict m.mercer t.csv")) == KIND


def test_in_one_column_a_blank_line_is_a_row(run):
    write("t.csv", a=A, y=KIND)
    run("train t.csv -o m.mercer")
    Path("new.csv").write_text('a\n\n3\n\n""\n9\n\n')
    assert column(run("predict m.mercer new.csv --keep a"), "a") == ["", "3", "", "", "9"]


def test_scores_leave_out_totals_as_training_does(run):
    write("t.csv", site=["north"] * N + ["Total"], a=[*A, A.sum()], y=[*B, B.sum()])
    assert run("train t.csv -o m.mercer --json").json["rows"] == run("evaluate m.mercer t.csv --json").json["rows"] == N


@pytest.mark.parametrize("name", ["id", "", "Unnamed: 0", "PassengerId", "customer_id", "No.", "row", "S.No", "X"])
def test_an_id_is_no_feature_unless_it_is_kept(run, name):
    write("t.csv", **{name: range(1, N + 1)}, year=range(1950, 1950 + N), b=B, y=sorted(KIND))
    name = name or "column 1"
    assert f"IDs or row numbers (--keep uses them): '{name}'" in run("train t.csv -t y").out
    facts = run("train t.csv -t y -o m.mercer --json").json
    assert (list(facts["columns"]), facts["identifiers"]) == (["year", "b"], [name])
    write("new.csv", year=[1951], b=[5])
    assert column(run("predict m.mercer new.csv")) == ["high"]
    assert name in run(f"train t.csv -t y --keep '{name}' --json").json["columns"]


def test_a_table_of_only_an_id(run):
    write("t.csv", id=range(N), y=KIND)
    assert "To use 'id', which looks like an ID, give --keep" in run("train t.csv", status=1).err
    assert "--keep makes a feature of 'id'" in run("train t.csv --keep id --drop id", status=2).err


@pytest.mark.parametrize(
    "labels",
    [
        ("NA", "EU", "AS"),
        ("Europe", "NA", "Asia"),
        ("None", "1", "2"),
        ("None", "mild", "severe"),
        ("+ve", "-ve"),
        ("007", "012"),
        ("1.1", "1.10", "2.1"),
        ("+1", "-1"),
        ("1.0", "0.0"),
        ("0.50", "1"),
        ("TRUE", "FALSE"),
        ("AA", "Aa", "aa"),
        ("1", "2", ">2"),
        ("-", "+"),
    ],
)
def test_every_class_is_kept_and_spelled_as_in_the_file(run, labels):
    y = np.array(labels)[np.arange(N) % len(labels)]
    write("t.csv", a=np.arange(N) % len(labels) * 9 + B, y=y)
    assert run("train t.csv -o m.mercer --test t.csv --json").json["test"]["correct"] == N
    assert column(run("predict m.mercer t.csv")) == list(y)
    assert run("evaluate m.mercer t.csv --json").json["correct"] == N


@pytest.mark.parametrize(
    ("cells", "flags", "classes"),
    [
        (["no", "yes", "No ", "YES.", "no", "yes"], "", ["no", "yes"]),
        (["n", "y", "N", "Y", "n", "y"], "", ["n", "y"]),
        (["0", "1", "0.0", "1.0", "+1", "0"], "", [0, 1]),
        (["no", "yes", "NA"], "", ["no", "yes"]),
        (["0", "1", "NA", "None", ""], "", [0, 1]),
        (["True", "False", "None"], "", [False, True]),
        (["low", "high"] * 9 + ["NA"], "", ["high", "low"]),
        (["low", "high"] * 9 + ["NA"], "--categorical y", ["NA", "high", "low"]),
        (["EU", "AS", "NA"], "--missing NA", ["AS", "EU"]),
    ],
)
def test_which_cells_are_classes(run, cells, flags, classes):
    write("t.csv", a=A, y=np.resize(cells, N))
    assert run(f"train t.csv --json {flags}").json["classes"] == classes


@pytest.mark.parametrize("factor", [10, 1000, -1000])
def test_a_mistyped_target_is_named(run, factor):
    y = A + B
    write("t.csv", a=A, b=B, y=np.where(np.arange(N) == 41, y * factor, y))
    assert "t.csv, line 43, column 'y': the target" in run("train t.csv", status=1).err
    run("train t.csv --keep-outliers -o m.mercer --cv 3")
    assert np.delete(abs(np.array(column(run("predict m.mercer t.csv")), float) - y), 41).mean() < 0.5


def test_the_model_remembers_how_its_file_was_read(run):
    days = pd.date_range("2021-01-01", periods=N, freq="5D")
    mass = [f"{value * 1000:.1f}".replace(".", ",") for value in A]
    write(
        "t.csv",
        ";",
        "cp1251",
        mass=mass,
        day=days.strftime("%d/%m/%Y"),
        town=["Ёж", "Новосибирск", "Москва"] * 20,
        y=(100 * B).round(),
    )
    run("train t.csv -o m.mercer")
    want = mercer.load("m.mercer").predict(pd.DataFrame({"mass": [9250], "day": ["2021-02-01"], "town": ["Ёж"]}))
    write("one.csv", ";", "cp1251", mass=["9.250"], day=["01/02/2021"], town=["Ёж"])
    write("clean.csv", mass=["9250.000"], day=["2021-02-01"], town=["Ёж"])
    for name in ("one.csv", "clean.csv"):
        result = run(f"predict m.mercer {name}")
        assert not result.err and float(column(result)[0]) == pytest.approx(want[0])


def test_the_model_remembers_each_columns_decimal_mark(run):
    write("t.csv", ";", mass=[f"{value * 1000:.1f}".replace(".", ",") for value in A], dose=B, y=A + B)
    run("train t.csv -o m.mercer")
    write("one.csv", ";", mass=["9.250"], dose=["5.125"])
    want = mercer.load("m.mercer").predict(pd.DataFrame({"mass": [9250], "dose": [5.125]}))
    assert float(column(run("predict m.mercer one.csv"))[0]) == pytest.approx(want[0])


def test_the_model_remembers_a_separator_and_the_lack_of_a_header(run):
    Path("t.txt").write_text(
        "".join(f"{('red', 'tan')[k % 2]}:{('oval', 'flat', 'long')[k % 3]}:{KIND[k]}\n" for k in range(N))
    )
    run("train t.txt -t 3 --separator : -o m.mercer")
    Path("one.txt").write_text("tan:oval\n")
    result = run("predict m.mercer one.txt")
    assert (column(result), result.err) == (["high"], "")
    Path("more.txt").write_text(":\nred:\ntan:oval\n")
    assert len(column(run("predict m.mercer more.txt"))) == 3


def test_dates_of_unknown_order_need_a_flag(run):
    write("t.csv", day=[f"{k % 12 + 1}/{k // 12 + 1}/2024" for k in range(N)], y=B)
    assert "--day-first or --month-first" in run("train t.csv", status=1).err
    assert run("train t.csv --month-first --json").json["columns"] == {"day": "month_first_date"}


def test_tanimoto_gets_its_columns_as_they_are(run):
    X = np.c_[np.random.default_rng(1).poisson(0.4 + np.arange(N)[:, None] % 2, (N, 4)), np.ones(N, int)]
    write("t.csv", **{f"bit{k}": cells for k, cells in enumerate(X.T)}, y=np.arange(N) % 2)
    run("train t.csv --kernel tanimoto --tol 1e-8 -o m.mercer")
    want = mercer.SVC(kernel="tanimoto", tol=1e-8).fit(X, np.arange(N) % 2).decision_function(X)
    np.testing.assert_allclose(
        np.array(column(run("predict m.mercer t.csv --scores"), "score"), float), want, atol=1e-6
    )


def test_a_string_kernel_gets_its_strings(run):
    codes = ["NA", "007"] * 30
    model = mercer.io.PreparedModel(mercer.SVC(kernel=mercer.kernels.Spectrum(2))).fit(
        pd.DataFrame({"code": codes}), KIND
    )
    mercer.save(model, "m.mercer")
    write("new.csv", code=codes[:2])
    assert column(run("predict m.mercer new.csv")) == KIND[:2]


def test_a_model_holds_no_id_and_no_word_seen_once(run):
    notes = [f"the {kind} reading was taken by surname{k}" for k, kind in enumerate(KIND)]
    write("t.csv", note=notes, passport=[f"secret{k}" for k in range(N)], salary=A, y=KIND)
    run("train t.csv --drop salary -o m.mercer")
    with zipfile.ZipFile("m.mercer") as archive:
        held = b"".join(map(archive.read, archive.namelist())).replace(b"\0", b"")
    assert b"reading" in held and not any(word in held for word in (b"surname", b"secret", b"passport", b"salary"))
