"""`mercer export`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from mercer.cli import flags
from mercer.cli.console import Reporter, UsageError
from mercer.cli.inputs import column_kinds, load_estimator
from mercer.cli.output import check_output
from mercer.errors import listed
from mercer.io import save_libsvm, to_onnx
from mercer.io.writing import whole_file
from mercer.tables.dates import DATE_KINDS

_FORMATS = {".onnx": "onnx", ".model": "libsvm", ".libsvm": "libsvm"}  # by the file's ending


def export(
    model_file: flags.ModelFile,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The same as --output.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default, MODEL with the ending .onnx or .model."),
    ] = None,
    format: Annotated[
        str | None,
        typer.Option("--format", "--to", metavar="NAME", help="onnx or libsvm; by default from FILE's ending."),
    ] = None,
    float32: Annotated[
        bool, typer.Option("--float32", metavar="", help="An ONNX model's inputs and outputs are otherwise float64.")
    ] = False,
    json: flags.Json = False,
) -> None:
    """Write a model for ONNX runtimes or for LIBSVM.

    The export holds the model's preparation, threshold and probabilities, or is refused.

    Example: `mercer export churn.mercer -o churn.onnx`
    """
    if file is not None and output is not None:
        raise UsageError("Name the file to write once: as FILE or with --output.")
    output = output or file
    if format is None and (format := _FORMATS.get(output.suffix.lower() if output else "")) is None:
        raise UsageError("Give --format onnx or --format libsvm, or an --output that ends in .onnx or .model.")
    format = flags.one_of(format, ("onnx", "libsvm"), "--format")
    if float32 and format != "onnx":
        raise UsageError("--float32 is only for ONNX.")
    output = output or model_file.with_suffix(".onnx" if format == "onnx" else ".model")
    check_output(output, model_file, kind="an ONNX model" if format == "onnx" else "a LIBSVM model")

    report, model = Reporter(json), load_estimator(model_file)
    if format == "libsvm":
        save_libsvm(model, output)
    else:
        exported = to_onnx(model, dtype=np.float32 if float32 else np.float64)
        with whole_file(output) as stream:
            stream.write(exported.SerializeToString())
        _report_tensors(report, "Inputs", exported.graph.input)
        kinds = column_kinds(model)
        if dates := [name for name, kind in kinds.items() if kind in DATE_KINDS]:
            report.line("", f"dates as their days since 1970-01-01: {listed(dates, 30)}", dates=dates)
        if durations := [name for name, kind in kinds.items() if kind == "duration"]:
            report.line("", f"durations as their seconds: {listed(durations, 30)}", durations=durations)
        _report_tensors(report, "Outputs", exported.graph.output)
    report.line("Saved", str(output), file=str(output), format=format)
    report.finish()


def _report_tensors(report: Reporter, label: str, tensors: Any) -> None:
    from onnx import TensorProto

    types, by_type = {}, dict[str, list[str]]()
    for tensor in tensors:
        declared = tensor.type.tensor_type
        shape = ", ".join(axis.dim_param or str(axis.dim_value) for axis in declared.shape.dim)
        types[tensor.name] = f"{TensorProto.DataType.Name(declared.elem_type).lower()}[{shape}]"
        by_type.setdefault(types[tensor.name], []).append(tensor.name)
    report.note(**{label.lower(): types})
    for number, (kind, names) in enumerate(by_type.items()):
        report.line("" if number else label, f"{kind}: {listed(names, 30)}")
