"""`mercer explain`, which gives each row's main reasons."""

import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated, Any

import numpy as np
import pandas as pd
import typer
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from tqdm import tqdm

from mercer.cli import flags
from mercer.cli.anomalies import flagged
from mercer.cli.console import Reporter, UsageError, one_line
from mercer.cli.inputs import (
    ExpectedColumns,
    RowBatch,
    chosen_model,
    detector_of,
    final_estimator,
    is_multilabel,
    load_estimator,
    read_batches,
    steps_of,
    table_encoders,
    watched,
    whole,
)
from mercer.cli.output import text_output
from mercer.cli.predictions import classes_of, positive_of
from mercer.cli.tables import Columns, as_written, beside, check_table, suffixes, write_csv, write_json
from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.data.collections import count, dense, sample_rows, take
from mercer.errors import DataWarning, counted, quoted, warn
from mercer.explain import Shapley, shapley
from mercer.explain.opening import contrasts
from mercer.io.data.table import ReadOptions
from mercer.losses.catalogue import has_log_link
from mercer.tables import drift
from mercer.tables.dates import DATE_KINDS
from mercer.tables.encoder import TableEncoder
from mercer.tables.kinds import NUMBER_KINDS

_BACKGROUND_ROWS = 50  # the time is proportional to this, and the noise from their choice to one over its root
_FEWEST_ROWS = 20  # of a file that is its own background
_ORDERS = 200
_ROWS_AT_ONCE, _VALUES_AT_ONCE = 64, 1 << 20
_LONGEST_CELL = 40  # characters, in text


@flags.reads_data
def explain(
    model_file: flags.ModelFile,
    data: flags.DataFile,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here: .txt, .csv, .tsv or .json.")
    ] = None,
    background: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Rows to compare with, such as the training file; by default those of DATA."),
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="The reasons for each row.")] = 3,
    row: Annotated[
        list[int] | None, typer.Option(metavar="N", min=1, help="Explain only this row, counted from 1. Repeatable.")
    ] = None,
    keep: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Copy these columns from DATA.")] = None,
    csv: Annotated[bool, typer.Option("--csv", metavar="", help="Write CSV, in place of text.")] = False,
    json: Annotated[bool, typer.Option("--json", metavar="", help="Write one JSON object a line.")] = False,
    quiet: flags.Quiet = False,
    *,
    reading: ReadOptions,
) -> None:
    """Give the main reasons for each row's prediction: the columns that move its score most, by Shapley values.

    The effects of all the columns add up to the row's score less the base, which is the background's mean score.

    Example: `mercer explain churn.mercer new.csv --background customers.csv --keep id`
    """
    output = None if output == Path("-") else output
    if csv and json:
        raise UsageError("Give only one of --csv and --json.")
    if data == background == "-":
        raise UsageError("Only one of DATA and --background can be standard input.")
    if output is not None:
        check_table(output, data, model_file, background, kind="a list of explanations")
    if not (csv or json):
        csv, json = bool(suffixes(output) & {".csv", ".tsv"}), bool(suffixes(output) & {".json", ".jsonl"})
    model = chosen_model(load_estimator(model_file))
    schema, names = ExpectedColumns.of(model), list(dict.fromkeys(flags.column_names(keep)))
    rows = whole(watched(read_batches(data, schema, reading, keep=names), model), data)
    if row and max(row) > count(rows.X):
        raise UsageError(f"--row is {max(row)}, but {data} has {counted(count(rows.X), 'row')}.")
    others = None if background is None else whole(read_batches(background, schema, reading), background).X
    compared, source = _background(model, rows.X, data) if others is None else _sampled(others, str(background))

    chosen = np.array(row) - 1 if row else np.arange(count(rows.X))
    shown = Reporter(json, quiet).shows_bars and (output is not None or not sys.stdout.isatty())
    with text_output(output) as stream, tqdm(total=len(chosen), unit=" rows", disable=not shown, delay=1) as bar:
        for number, reasons in enumerate(_explained(model, schema, rows, chosen, compared, top)):
            if json:
                write_json(stream, reasons.as_records())
            elif csv:
                write_csv(stream, reasons.as_columns(), output, with_header=not number)
            else:
                reasons.write_text(stream, None if number else source)
            bar.update(len(reasons.numbers))


def _sampled(X: Collection, file: str) -> tuple[Collection, str]:
    """Some of a file's rows, and the words for them."""
    rows = sample_rows(count(X), _BACKGROUND_ROWS)
    return take(X, rows), f"{counted(len(rows), 'row')} of {file}"


def _background(model: BaseEstimator, X: Collection, file: str) -> tuple[Collection, str]:
    """A model holds no background. A few rows would be a poor one for themselves, so a typical row then stands in."""
    if count(X) >= _FEWEST_ROWS:
        return _sampled(X, file)
    cure = f"{file} has too few rows to be compared with each other. Give --background, such as the training file."
    encoders, profile = table_encoders(model), getattr(steps_of(model)[0], "profile_", None)
    if not encoders and profile is None:
        raise UsageError(cure)
    warn(f"{cure} Without it, they are compared with one row of typical values.")
    if profile is not None and not encoders:
        return np.nan_to_num(profile[1:3].mean(axis=0, keepdims=True)), "the middles of the training rows' quartiles"
    cells = {name: cell for encoder in encoders for name, cell in _median_cells(encoder)}
    # To a detector, a missing category is itself an anomaly.
    cells |= (commonest := detector.commonest_categories() if (detector := detector_of(model)) else {})
    source = "the training rows' medians" + " and commonest categories" * bool(commonest)
    typical = pd.DataFrame({name: [cells.get(name)] for name in X})
    return typical, source + ", with the other cells missing" * (len(cells) < X.shape[1])


def _median_cells(encoder: TableEncoder) -> Iterator[tuple[str, Any]]:
    """The medians of numbers, dates and durations, as they would come from a file."""
    for name, median in zip(encoder.numeric_columns_, encoder.fill_, strict=True):
        kind = encoder.kinds_[name]
        yield name, median if kind in NUMBER_KINDS else drift.shown(median, kind in DATE_KINDS)


@dataclass(frozen=True)
class _Reasons:
    """Those of some rows. The last four arrays have a column for each reason, from the strongest down.

    Attributes
    ----------
    numbers : the rows' positions in their file.
    subject : what the scores are, in words.
    against : for several classes, the nearest rival of each prediction.
    """

    numbers: Indices
    kept: pd.DataFrame
    subject: str
    is_exact: bool
    predictions: Array
    against: Array | None
    scores: Floats
    bases: Floats
    columns: Array
    cells: Array
    effects: Floats
    errors: Floats

    def as_columns(self) -> Columns:
        reasons: Columns = {}
        for k in range(self.effects.shape[1]):
            cells = np.array([_spelled(cell, ".15g") for cell in self.cells[:, k]], object)
            own = {"reason": self.columns[:, k], "value": cells, "effect": self.effects[:, k]}
            own |= {} if self.is_exact else {"std_error": self.errors[:, k]}
            reasons |= {f"{name}_{k + 1}": column for name, column in own.items()}
        return self._with(reasons)

    def as_records(self) -> Columns:
        names, reasons = ("column", "value", "effect", "std_error"), np.empty(len(self.numbers), object)
        for at, row in enumerate(zip(self.columns, self.cells, self.effects, self.errors, strict=True)):
            reasons[at] = [dict(zip(names, reason, strict=True)) for reason in zip(*row, strict=True)]
        return self._with({"is_exact": np.full(len(reasons), self.is_exact), "reasons": reasons})

    def write_text(self, stream: IO[str], background: str | None) -> None:
        """With the words for the background, the text starts with a heading."""
        how = "They are exact." if self.is_exact else "They are sampled, and ± gives a standard error."
        lines = [] if background is None else [f"Shapley values of {self.subject}, compared with {background}. {how}"]
        for at, number in enumerate(self.numbers):
            kept = ", ".join(f"{name} {_shortened(column.iloc[at])}" for name, column in self.kept.items())
            answer = _shortened(self.predictions[at]) + ("" if self.against is None else f" over {self.against[at]}")
            score = f"score {self.scores[at]:.4g}, from a base of {self.bases[at]:.4g}"
            lines += ["", f"Row {number + 1}{f' ({kept})' * bool(kept)}: {answer}; {score}"]
            for column, cell, effect, error in zip(
                self.columns[at], self.cells[at], self.effects[at], self.errors[at], strict=True
            ):
                size = f"{effect:+10.4g}" + f" ± {error:<7.2g}" * (not self.is_exact)
                lines.append(f"{size}  {column} " + ("is missing" if cell is None else f"= {_shortened(cell)}"))
        stream.writelines(one_line(line) + "\n" for line in lines)

    def _with(self, reasons: Columns) -> Columns:
        added = {"prediction": self.predictions} | ({} if self.against is None else {"against": self.against})
        added |= {"score": self.scores, "base": self.bases} | reasons
        row = {"row": self.numbers + 1}
        return row | beside(self.kept, row | added)


def _spelled(cell: Any, style: str) -> str:
    return "" if cell is None else format(cell, style) if isinstance(cell, float) else str(cell)


def _shortened(cell: Any) -> str:
    return text if len(text := _spelled(cell, ".6g")) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…"


def _explained(
    model: BaseEstimator, schema: ExpectedColumns, rows: RowBatch, chosen: Indices, background: Collection, top: int
) -> Iterator[_Reasons]:
    step = max(1, min(_ROWS_AT_ONCE, _VALUES_AT_ONCE // rows.X.shape[1]))
    for numbers in (chosen[start : start + step] for start in range(0, len(chosen), step)):
        X = take(rows.X, numbers)
        predicted = flagged(model, X)["prediction"] if detector_of(model) else model.predict(X)
        if is_multilabel(model) or predicted.ndim > 1:
            raise UsageError(
                "This model has several answers for each row. Explain it from Python, with explain.shapley."
            )
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # the prediction has given those of X
            parts = shapley(model, X, background, n_orders=_ORDERS)
        mixtures, against = _mixtures(model, parts, predicted)
        values, errors = (each.reshape(*X.shape, -1) for each in (parts.values, parts.std_errors))
        values, errors = np.einsum("ijk,ik->ij", values, mixtures), np.einsum("ijk,ik->ij", errors, abs(mixtures))
        bases = (parts.base_values.reshape(len(numbers), -1) * mixtures).sum(axis=1)
        order, cells = np.argsort(-abs(values), axis=1, kind="stable")[:, :top], dense(X).astype(object)
        cells[pd.isna(cells)] = None
        names = [name if schema.columns else f"feature {name + (schema.index_base or 0)}" for name in parts.columns]
        yield _Reasons(
            numbers=numbers,
            kept=rows.kept.iloc[numbers] if len(rows.kept) else rows.kept,
            subject=_subject(model, against),
            is_exact=parts.is_exact,
            predictions=predicted if detector_of(model) else as_written(predicted, model, spelled=True),
            against=against,
            scores=bases + values.sum(axis=1),
            bases=bases,
            columns=np.array(names, object)[order],
            cells=np.take_along_axis(cells, order, axis=1),
            effects=np.take_along_axis(values, order, axis=1),
            errors=np.take_along_axis(errors, order, axis=1),
        )


def _mixtures(model: BaseEstimator, parts: Shapley, predicted: Array) -> tuple[Floats, Array | None]:
    """For each row, the weights of the model's outputs in its score; and with several classes, its nearest rival."""
    ones = np.ones((len(predicted), 1))
    if not is_classifier(model):
        return ones, None
    if (positive := positive_of(model)) is not None:
        is_second = positive == classes_of(model)[1]
        return ones * (np.eye(2)[int(is_second)] if parts.outputs else 1.0 if is_second else -1.0), None
    mixtures, rivals = contrasts(parts.outputs or [], parts.predictions, predicted)
    return mixtures, as_written(np.array(rivals), model, spelled=True)


def _subject(model: BaseEstimator, against: Array | None) -> str:
    if is_regressor(model):
        is_logged = has_log_link(getattr(final_estimator(model), "loss_", None))
        return "the logarithm of the prediction" if is_logged else "the prediction"
    if not is_classifier(model):
        return "the anomaly score" if detector_of(model) else "the decision value, which is negative for an outlier"
    if against is not None:
        return "the score of each row's class over its nearest rival"
    return f"the score of the class {quoted(positive_of(model))}"
