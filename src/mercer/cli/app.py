"""The list of commands."""

from typing import Annotated

import typer

import mercer
from mercer.cli.demo import demo, warmup
from mercer.cli.evaluate import evaluate
from mercer.cli.explore import explore
from mercer.cli.export import export
from mercer.cli.info import info
from mercer.cli.plot import plot
from mercer.cli.predict import predict
from mercer.cli.train import TrainCommand, train

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(cls=TrainCommand)(train)
app.command()(predict)
app.command()(evaluate)
app.command()(info)
app.command()(plot)
app.command()(export)
app.command()(explore)
app.command()(demo)
app.command()(warmup)


def _show_version(wanted: bool) -> None:
    if wanted:
        print("mercer", mercer.__version__, flush=True)
        raise typer.Exit


@app.callback()
def _mercer(
    version: Annotated[
        bool, typer.Option("--version", metavar="", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Fast, certified kernel machines, from a data file to a deployed model.

    To see it work, run `mercer demo`. On your own data, start with
    `mercer train data.csv --target COLUMN --cv 5`.
    """
