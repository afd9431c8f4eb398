"""`mercer plot`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer
from sklearn.base import is_classifier, is_regressor

import mercer
from mercer.additive.estimators import AdditiveModel
from mercer.cli import flags
from mercer.cli.console import UsageError
from mercer.cli.inputs import ExpectedColumns, chosen_model, final_estimator, load_estimator, read_batches, whole
from mercer.cli.output import check_output
from mercer.cli.predictions import Predictions
from mercer.errors import listed
from mercer.io.data.table import ReadOptions
from mercer.io.writing import whole_file

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp")
_KINDS = ("decision", "margins", "components")


@flags.reads_data
def plot(
    model_file: flags.ModelFile,
    data: flags.DataFile,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The picture: .png, .svg or .pdf.")],
    kind: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="`decision` for the boundary or curve; `margins` for their histogram; or, the default for an "
            "additive model, its `components`.",
        ),
    ] = None,
    features: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="The axes: one or two column names, or positions from 0."),
    ] = None,
    target: flags.TargetColumn = None,
    *,
    reading: ReadOptions,
) -> None:
    """Draw a model over a data file: its boundary, margins and support vectors, or its fitted curve.

    With more than two features the picture is a slice, with the others at their typical values.
    """
    kind, names = kind and flags.one_of(kind, _KINDS, "--kind"), flags.column_names(features)
    if kind in _KINDS[1:] and names:
        raise UsageError(f"--features chooses the axes of --kind decision, and has no meaning with --kind {kind}.")
    check_picture(output, model_file, data)
    model = chosen_model(load_estimator(model_file))
    schema = ExpectedColumns.of(model, target)
    is_additive = isinstance(final_estimator(model), AdditiveModel)
    kind = kind or ("components" if is_additive and not names else "decision")
    if kind == "components" and not is_additive:
        raise UsageError(f"--kind components needs an additive model, and {model_file} is none. Train with --terms.")
    labelled = kind != "components" and (is_classifier(model) or is_regressor(model))
    rows = whole(read_batches(data, schema, reading, labelled), data)
    X, y = rows.X, None
    if labelled:
        X, y = X[~pd.isna(rows.y)], Predictions.on_batches(model, [rows], data, scored=False).truth
    axes = [int(name) if name.isdecimal() and name not in (schema.columns or ()) else name for name in names]

    def draw(figure: Any) -> None:
        if kind == "components":
            mercer.plot.components(model, X, figure=figure)
        elif kind == "margins":
            mercer.plot.margins(model, X, y, ax=figure.add_subplot())
        else:
            mercer.plot.decision(model, X, y, features=axes or None, ax=figure.add_subplot())

    write_picture(output, draw)


def check_picture(path: Path, *inputs: str | Path | None) -> None:
    """Fail before any work if the picture could not be written."""
    if path.suffix[1:].lower() not in _FORMATS:
        raise UsageError(f"{path} does not say what sort of picture to write. End it in one of {listed(_FORMATS, 9)}.")
    check_output(path, *inputs, kind="a picture")
    _ = mercer.plot  # its error names the missing extra


def write_picture(path: Path, draw: Callable[[Any], object]) -> None:
    """Call `draw` on a fresh figure, and save it. No window or display is needed."""
    from matplotlib.figure import Figure

    figure = Figure((7.2, 5.6), layout="constrained")
    draw(figure)
    with whole_file(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)
