"""`save` and `load`. Loading ends with a check that each part of the model takes the columns that the last gives."""

import io
import os
import re
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import sklearn
from sklearn import compose, impute, preprocessing
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction import text
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import mercer
from mercer import KernelSearchCV
from mercer.errors import ModelFileError
from mercer.io.data.source import open_source
from mercer.io.libsvm_models.files import is_libsvm_model, read_model
from mercer.io.libsvm_models.model import LibsvmModel
from mercer.io.models import checks, values, versions
from mercer.io.models.archive import MAGIC, Archive, nesting_as_error, write_archive
from mercer.io.models.catalogue import BY_CLASS
from mercer.io.models.entry import are_indices, require
from mercer.io.preparation.model import PreparedModel
from mercer.io.writing import PathLike, whole_file
from mercer.sklearn_private import input_columns, one_hot_widths, safe_indexing, tfidf_step
from mercer.tables.encoder import TableEncoder

Width = int | None  # a number of columns, or None where it is unknown or the rows are not a table


def save(model: BaseEstimator | mercer.kernels.Expansion, path: PathLike | IO[bytes]) -> None:
    """Write a fitted model as one file of JSON and arrays. The file appears whole or not at all.

    It opens in every later release, and loading it runs no code. Most kernel models hold training rows, so share the
    file only as you would share those.

    Parameters
    ----------
    model : estimator, Kernel or Expansion
        A Mercer estimator or search with built-in or registered kernels and losses, alone or among scikit-learn's usual
        steps and wrappers; or a kernel or an `Expansion`.
    path : str, path-like or binary stream
        Where to write. A file that exists is replaced. By custom its name ends in ".mercer".

    Raises
    ------
    ModelFileError
        If the model holds anything else, such as a function or a subclass of your own. The message names the part.
    NotFittedError
        If the model is not fitted.
    TypeError
        If `model` is not a model, as when the two arguments are swapped.

    See Also
    --------
    load : It reads the file.
    mercer.io.to_onnx : It exports a model that runs without Python.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> import mercer
    >>> X, y = load_wine(return_X_y=True)
    >>> model = make_pipeline(StandardScaler(), mercer.SVC()).fit(X, y)
    >>> mercer.save(model, "wine.mercer")
    >>> print((mercer.load("wine.mercer").decision_function(X) == model.decision_function(X)).all())
    True
    """
    if not _is_model(model):
        raise TypeError(f"save(model, path) takes a fitted model first, not a {type(model).__name__}.")
    if hasattr(model, "fit"):
        check_is_fitted(model)
    writer = values.Writer()
    document = {
        "format": versions.FORMAT,
        "version": versions.current_version(),
        "written_by": {"mercer": mercer.__version__, "scikit-learn": sklearn.__version__},
    }
    with nesting_as_error("The model"):
        document["model"] = writer.write(model, "model")
        if isinstance(path, str | os.PathLike):
            with whole_file(path) as stream:
                write_archive(stream, document, writer.arrays)
        else:
            write_archive(path, document, writer.arrays)


def load(path: PathLike | IO[bytes]) -> Any:
    """Read a model that `save` wrote, or one in LIBSVM's format. No code in the file is run.

    Nothing that the file names is imported either. So if it holds a kernel or a loss of your own, first import the
    module that registers it.

    Parameters
    ----------
    path : str, path-like or binary stream
        The file. Its format is recognised by its content.

    Returns
    -------
    estimator, Kernel or Expansion
        What was saved. A file in LIBSVM's format gives a `mercer.io.LibsvmModel`.

    Raises
    ------
    ModelFileError
        If the file is not a model, is damaged, is from a later version of the format, or is past a limit on nesting or
        unpacking.
    OSError
        If the file cannot be opened.

    See Also
    --------
    save : It writes the file.

    Examples
    --------
    >>> import mercer
    >>> mercer.save(mercer.SVC(C=10).fit([[0], [3]], ["low", "high"]), "small.mercer")
    >>> model = mercer.load("small.mercer")
    >>> model, model.predict([[1]]).tolist()
    (SVC(C=10), ['low'])
    """
    if not isinstance(path, str | os.PathLike):
        return _load(io.BytesIO(path.read()), str(getattr(path, "name", "The stream")))
    with Path(path).expanduser().open("rb") as stream:
        return _load(stream if stream.seekable() else io.BytesIO(stream.read()), os.fspath(path))


def _load(stream: IO[bytes], name: str) -> Any:
    is_archive = stream.read(len(MAGIC)) == MAGIC
    stream.seek(0)
    return _load_archive(stream, name) if is_archive else _load_text(stream, name)


def _load_text(stream: IO[bytes], name: str) -> Any:
    with open_source(stream) as source:
        if is_libsvm_model(source):
            return read_model(source)
    raise ModelFileError(f"{name} is not a model file{_guess(source.head)}")


def _load_archive(stream: IO[bytes], name: str) -> Any:
    document = None
    try:
        with nesting_as_error(name):
            archive = Archive(stream, name)
            document = archive.document()
            version = _version(document, name)
            model = values.read(versions.migrated(document["model"], version, archive), archive)
            require(_is_model(model), "it holds no model")
            if hasattr(model, "fit"):
                _follow(model)
            elif isinstance(model, mercer.kernels.Kernel):
                checks.kernel(model)
    except (ModelFileError, MemoryError):
        raise
    except Exception as error:  # a wrong value can fail in any constructor, in any way
        raise ModelFileError(_diagnosis(name, document, error)) from error
    return model


def _is_model(value: Any) -> bool:
    return hasattr(value, "fit") or isinstance(value, mercer.kernels.Kernel | mercer.kernels.Expansion)


def _guess(head: bytes) -> str:
    if not head:
        return ": it is empty. Copy or save it again."
    if head.startswith(b"\x80"):
        return ": it is a pickle, which can run code. If you trust it, read it with pickle or joblib."
    if head.startswith(MAGIC):
        return ": it was compressed after it was saved. Decompress it."
    if head.startswith(b"solver_type"):
        return ": it is LIBLINEAR's, which Mercer does not read. Train it again with a linear kernel."
    if head.startswith(b"version https://git-lfs"):
        return ": it is a Git LFS pointer. Fetch the model with `git lfs pull`."
    return ". Give one that was written by mercer.save, `mercer train` or LIBSVM."


def _version(document: Any, name: str) -> int:
    if not isinstance(document, dict) or document.get("format") != versions.FORMAT:
        raise ModelFileError(f"{name} is a ZIP file, but not a Mercer model; or else it is damaged.")
    version = document["version"]
    require(type(version) is int and version >= 1, "it has no version")
    if version > versions.current_version():
        raise ModelFileError(
            f"{name} is newer than this Mercer: it has format version {version}, and Mercer {mercer.__version__} "
            f"reads up to version {versions.current_version()}. Upgrade Mercer."
        )
    return int(version)


def _diagnosis(name: str, document: Any, error: Exception) -> str:
    """The message for a file that failed to load. It blames a newer release, if one wrote it, and else damage."""
    fault = str(error).rstrip(".") if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
    written_by = document.get("written_by") if isinstance(document, dict) else None
    for library, installed in (("mercer", mercer.__version__), ("scikit-learn", sklearn.__version__)):
        used = written_by.get(library, "") if isinstance(written_by, dict) else ""
        if _release(str(used)) > _release(installed):
            return f"{name} cannot be read ({fault:.200}). It was written by the newer {library} {used}: upgrade to it."
    return f"{name} is damaged or cut short ({fault:.200}). Copy or save it again."


def _release(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d{1,9}", version)[:3]]


def _follow(step: Any, width: Width = None) -> Width:
    """Check that a step is fitted on this many columns, and return the number that it gives.

    This goes from the outside in, and so reaches only the parts that a row passes through. An estimator that is kept
    as a template, such as a search's, may hold any mixture of fitted and unfitted steps.
    """
    if step is None or (isinstance(step, str) and step == "passthrough"):
        return width
    if getattr(step, "vocabulary", None) is None:  # a vectorizer that was given its words needs no fit
        check_is_fitted(step)
    if not isinstance(step, LibsvmModel):  # it takes rows of any width
        own = vars(step).get("n_features_in_", width)
        require(width in (None, own), f"a {type(step).__name__} takes {own} columns, but is given {width}")
        width = own
    if type(step) in _ROUTES:
        return _ROUTES[type(step)](step, width)
    return width if type(step) in BY_CLASS and getattr(step, "func", None) is None else None


def _pipeline(pipeline: Pipeline, width: Width) -> Width:
    for _, step in pipeline.steps:
        width = _follow(step, width)
    return width


def _by_column(transformer: compose.ColumnTransformer, width: Width) -> Width:
    chosen, size, total = input_columns(transformer), transformer.n_features_in_, 0
    used = np.unique(list(chain(*chosen.values())))  # the remainder is among them
    require(len(used) == size and (not size or are_indices(used, size)), "a ColumnTransformer's columns are wrong")
    row = np.arange(size)[None]
    table = (
        pd.DataFrame(row, columns=transformer.feature_names_in_) if "feature_names_in_" in vars(transformer) else row
    )
    for name, step, columns in transformer.transformers_:
        positions = np.ravel(safe_indexing(table, columns, axis=1)).tolist() if np.size(columns) else []
        require(positions == list(chosen[name]), f"the step {name!r} has two sets of columns")
        given = transformer.output_indices_[name]
        if positions and step != "drop":
            made = _follow(step, None if np.isscalar(columns) else len(positions))
            is_next = given == slice(total, given.stop if made is None else total + made)
            require(is_next, f"the step {name!r} does not give the columns that are kept for it")
            total = given.stop
    ends = [given.stop for given in transformer.output_indices_.values()]
    require(max(ends) == total, "a ColumnTransformer lacks a step")
    return total


def _imputer(imputer: impute.SimpleImputer, width: Width) -> Width:
    fills = imputer.statistics_
    kept = len(fills) if imputer.keep_empty_features else int((fills == fills).sum())  # NaN marks an empty column
    return kept + ((_follow(imputer.indicator_, width) or 0) if imputer.add_indicator else 0)


def _vectorizer(vectorizer: text.CountVectorizer, width: Width) -> Width:
    words = len(getattr(vectorizer, "vocabulary_", vectorizer.vocabulary))
    return _follow(tfidf_step(vectorizer), words)


def _prepared(model: PreparedModel, width: Width) -> Width:
    return _follow(model.estimator_, _follow(model.preparation_, width))


def _search(search: GridSearchCV | KernelSearchCV, width: Width) -> Width:
    return _follow(getattr(search, "best_estimator_", None), width)


def _calibrated(model: CalibratedClassifierCV, width: Width) -> Width:
    for member in model.calibrated_classifiers_:
        _follow(member.estimator, width)
    return None


def _thresholded(model: BaseEstimator, width: Width) -> Width:
    return _follow(getattr(model, "estimator_", model.estimator), width)  # a fixed one may wrap a fitted model


_ROUTES: dict[type, Callable[[Any, Width], Width]] = {
    Pipeline: _pipeline,
    compose.ColumnTransformer: _by_column,
    impute.SimpleImputer: _imputer,
    impute.MissingIndicator: lambda indicator, _: len(indicator.features_),
    preprocessing.OneHotEncoder: lambda encoder, _: sum(one_hot_widths(encoder)),
    text.CountVectorizer: _vectorizer,
    text.TfidfVectorizer: _vectorizer,
    TableEncoder: lambda encoder, _: len(encoder.feature_columns()),
    mercer.KernelPCA: lambda model, _: len(model.eigenvalues_),
    PreparedModel: _prepared,
    GridSearchCV: _search,
    RandomizedSearchCV: _search,
    KernelSearchCV: _search,
    CalibratedClassifierCV: _calibrated,
    TunedThresholdClassifierCV: _thresholded,
    FixedThresholdClassifier: _thresholded,
    FrozenEstimator: lambda frozen, width: _follow(frozen.estimator, width),
}
