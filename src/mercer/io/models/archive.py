"""The container: a ZIP file of `model.json` and `arrays/<number>.npy`, each under a checksum."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from mercer.compute.arrays import Array
from mercer.io.models.errors import require

MAGIC = b"PK\x03\x04"
DOCUMENT = "model.json"
ARRAY_KINDS = "biufSUMm"  # truth values, numbers, fixed-width strings and times; never Python objects

_SAMPLE_BYTES = 1 << 16
_WORTH_DEFLATING = 0.5  # measured numbers shrink by a twentieth, slowly; pixels and one-hot columns by nine tenths
_BLOCK_BYTES = 1 << 22
_HEADER_READERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


def array_name(number: int) -> str:
    return f"arrays/{number}.npy"


def write_archive(stream: IO[bytes], document: dict[str, Any], arrays: Sequence[Array]) -> None:
    with zipfile.ZipFile(stream, "w") as archive:
        text = json.dumps(document, allow_nan=False, separators=(",", ":"))
        archive.writestr(_member(DOCUMENT, deflate=True), text)
        for number, array in enumerate(arrays):
            sample = array.flat[: _SAMPLE_BYTES // max(1, array.itemsize)].tobytes()
            member = _member(array_name(number), len(zlib.compress(sample, 1)) < _WORTH_DEFLATING * len(sample))
            member.file_size = array.nbytes  # which tells ZipFile whether it needs 64-bit sizes
            with archive.open(member, "w") as out:
                np.lib.format.write_array(out, array, allow_pickle=False)


def _member(name: str, deflate: bool) -> zipfile.ZipInfo:
    """It has no date, so that one model always gives the same bytes."""
    member = zipfile.ZipInfo(name)
    member.compress_type = zipfile.ZIP_DEFLATED if deflate else zipfile.ZIP_STORED
    member.external_attr = 0o644 << 16
    return member


class Archive:
    """An open model file."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._zip = zipfile.ZipFile(stream)
        self._arrays: dict[str, Array] = {}

    def document(self) -> Any:
        """The JSON, or None if this is some other ZIP file."""
        return json.loads(self._zip.read(DOCUMENT)) if DOCUMENT in self._zip.namelist() else None

    def array(self, name: str) -> Array:
        if name not in self._arrays:
            with self._zip.open(name) as member:
                self._arrays[name] = _read_array(member, name)
        return self._arrays[name]


def _read_array(member: io.BufferedIOBase | IO[bytes], name: str) -> Array:
    """Memory is taken as the bytes arrive, and never on the word of a header."""
    shape, fortran, dtype = _HEADER_READERS[np.lib.format.read_magic(member)](member)
    require(dtype.kind in ARRAY_KINDS, f"{name} holds Python objects")
    size, content = math.prod(shape) * dtype.itemsize, bytearray()
    while len(content) <= size and (block := member.read(_BLOCK_BYTES)):
        content += block
    require(len(content) == size, f"{name} is not of the size that its header gives")
    array = np.ndarray(shape, dtype, content, order="F" if fortran else "C")
    return array.astype(dtype.newbyteorder("="), copy=False)
