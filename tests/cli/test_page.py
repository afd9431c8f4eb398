"""The page of `mercer train --report`, in headless Chromium."""

from pathlib import Path

import pandas as pd
import pytest
from sklearn import metrics

HOSTILE = "</td></style><img src=x onerror=alert(1)>&amp;"


@pytest.fixture
def show(run, browser):
    """Train with a report, and open it. The page must log nothing, run nothing, and fetch nothing."""
    page, faults = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda fault: faults.append(fault))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

    def show(command):
        facts = run(f"train {command} --report report.html --json").json
        page.goto(Path("report.html").resolve().as_uri())
        return page, facts

    yield show
    page.close()
    assert not faults


def cells(page, section):
    """The rows of a section's last table, by their headers."""
    rows = page.locator(f"#{section} tbody").last.locator("tr").all()
    return {row.locator("th").inner_text(): row.locator("td").all_inner_texts() for row in rows}


def test_a_classifiers_page_shows_its_held_out_predictions(show, customers):
    page, _ = show("train.csv -t churned --drop spend --probability --out-of-fold held.csv")
    sections = "Warnings, Scores, Cut-offs, Confusion matrix, By class, Calibration, Importance, Columns, The run"
    assert page.locator("h2").all_inner_texts() == sections.split(", ")
    held = pd.read_csv("held.csv")
    truth, (score, interval, baseline) = held["churned"], cells(page, "scores")["Accuracy"]
    assert [score, baseline] == [f"{(truth == each).mean():.2%}" for each in (held["prediction"], "no")]
    low, high = (float(each.strip("% ")) for each in interval.split("to"))
    assert low < float(score[:-1]) < high
    matrix = metrics.confusion_matrix(truth, held["prediction"]).astype(str).tolist()
    assert list(cells(page, "confusion-matrix").values()) == matrix
    for threshold, (flagged, *_) in cells(page, "cut-offs").items():
        assert int(flagged) == (held["probability_yes"] >= float(threshold)).sum()
    assert list(cells(page, "importance")) == ["age", "plan", "income"]
    columns = cells(page, "columns")
    assert [columns[name][0] for name in ("id", "age", "plan")] == ["not used", "numbers", "categories"]
    assert columns["income"][1] == "6.0%" and page.locator("#calibration circle").count() == 10


def test_a_regressions_page_shows_the_residuals_of_the_test_file(show, customers):
    page, facts = show("train.csv -t spend --drop churned --cv 3 --test test.csv")
    assert cells(page, "scores")["R²"][0] == f"{facts['test']['r2']:.4f}"
    assert page.locator("#residuals circle").count() == 100 and page.locator("#scores table").count() == 2


def test_a_users_text_stays_text_and_fits_a_phone(show, customers):
    rows = customers[0].rename(columns={"age": HOSTILE, "churned": "<script>alert(2)</script>"})
    rows = rows.replace({"yes": HOSTILE, "pro": "<b>" + "long" * 60})
    rows.loc[0, "<script>alert(2)</script>"] = None
    rows.to_csv("a&lt;b.csv", index=False)
    page, _ = show("'a&lt;b.csv' -t '<script>alert(2)</script>'")
    assert page.title() == "A model of <script>alert(2)</script>, from a&lt;b.csv"
    assert HOSTILE in cells(page, "confusion-matrix") and HOSTILE in cells(page, "importance")
    assert "<script>alert(2)</script>" in page.locator("#warnings li").inner_text()
    assert page.locator("img, script, b, a, link").count() == 0
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize(
    ("command", "section"),
    [
        ("train.csv -t plan --tune", "confusion-matrix"),
        ("train.csv -t spend --terms age,plan", "residuals"),
        ("train.csv --task anomaly -t churned --positive yes", "cut-offs"),
        ("train.svm --test test.svm --no-cv", "importance"),
        ("labels.svm --multilabel", "by-label"),
    ],
)
def test_every_kind_of_model_has_a_page(show, customers, rings, command, section):
    Path("labels.svm").write_text("".join(f"{int(a > 0)},{2 + int(b > 0)} 1:{a} 2:{b}\n" for a, b, _ in rings[0]))
    page, _ = show(command)
    assert page.locator(f"#{section} :is(td, circle)").count() > 2
    assert "nan" not in page.locator("main").inner_text().split()


def test_only_an_earlier_report_is_replaced_and_a_fault_is_found_before_the_fit(run, customers):
    for _ in range(2):
        run("train train.csv -t spend --report report.html")
    Path("mine.html").write_text("<!DOCTYPE html><p>precious")
    for options in ("--report mine.html", "--report report.txt", "--report report.html --no-cv"):
        assert not run(f"train train.csv -t spend {options}", 2).out
    assert "precious" in Path("mine.html").read_text()
