"""`save` and `load`."""

import io
import os
import re
from pathlib import Path
from typing import IO, Any

import sklearn
from sklearn.utils.validation import check_is_fitted

import mercer
from mercer.io.data.source import open_source
from mercer.io.libsvm_models.reading import is_libsvm_model, read_model
from mercer.io.models import functions, values, versions, wiring
from mercer.io.models.archive import MAGIC, Archive, write_archive
from mercer.io.models.errors import ModelFileError, require
from mercer.io.models.limits import nesting_as_error
from mercer.io.writing import PathLike, whole_file


def save(model: Any, path: PathLike | IO[bytes]) -> None:
    """Write a fitted model as JSON and arrays. The file appears whole or not at all.

    Parameters
    ----------
    model
        A Mercer estimator or search with built-in kernels and losses, alone or in a `Pipeline` of scikit-learn's
        usual steps; or a kernel or an `Expansion`. Anything else raises a `ModelFileError` that names it.
    path : path or binary stream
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

    A file raises a `ModelFileError` if it is damaged, is from a later version of the format, or is past a limit on
    nesting or unpacking.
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
                wiring.follow(model)
            elif isinstance(model, mercer.kernels.Kernel):
                functions.kernel(model)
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
    """A later release may write new types and parameters in the same version of the format."""
    fault = str(error).rstrip(".") if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
    written_by = document.get("written_by") if isinstance(document, dict) else None
    for library, installed in (("mercer", mercer.__version__), ("scikit-learn", sklearn.__version__)):
        used = written_by.get(library, "") if isinstance(written_by, dict) else ""
        if _release(str(used)) > _release(installed):
            return f"{name} cannot be read ({fault:.200}). It was written by the newer {library} {used}: upgrade to it."
    return f"{name} is damaged or cut short ({fault:.200}). Copy or save it again."


def _release(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d{1,9}", version)[:3]]
