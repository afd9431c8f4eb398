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
from mercer.io.models.limits import DOCUMENT_BYTES, TOTAL_BYTES, check_nesting, check_size, packs_too_tightly

MAGIC = b"PK\x03\x04"
DOCUMENT = "model.json"
ARRAY_KINDS = "biufSUMm"  # truth values, numbers, fixed-width strings and times; never Python objects

_SAMPLE_BYTES = 1 << 16
_WORTH_DEFLATING = 0.5  # measured numbers shrink by a twentieth, slowly; pixels and one-hot columns by nine tenths
_BLOCK_BYTES = 1 << 22
_HEADER_BYTES = 1024  # more than the header of any .npy member takes
_HEADER_READERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


def array_name(number: int) -> str:
    return f"arrays/{number}.npy"


def write_archive(stream: IO[bytes], document: dict[str, Any], arrays: Sequence[Array]) -> None:
    """A member that would take the file past a limit on unpacking is stored without compression."""
    text = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    check_nesting(text, "The model")
    is_large = len(text) > DOCUMENT_BYTES or len(text) + sum(a.nbytes + _HEADER_BYTES for a in arrays) > TOTAL_BYTES
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(_member(DOCUMENT, not (is_large and packs_too_tightly(np.frombuffer(text, np.uint8)))), text)
        for number, array in enumerate(arrays):
            sample = array.flat[: _SAMPLE_BYTES // max(1, array.itemsize)].tobytes()
            shrinks = len(zlib.compress(sample, 1)) < _WORTH_DEFLATING * len(sample)
            member = _member(array_name(number), shrinks and not (is_large and packs_too_tightly(array)))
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
    """An open model file, which messages call `name`. Reading its document checks the limits on the whole."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._size, self._name = stream.seek(0, io.SEEK_END), name
        self._zip = zipfile.ZipFile(stream)
        self._arrays: dict[str, Array] = {}

    def document(self) -> Any:
        """The JSON, or None if this is some other ZIP file."""
        if DOCUMENT not in self._zip.namelist():
            return None
        # ZipFile gives no more than a member's stated size. Only these two methods also unpack no more than is read.
        members, length = self._zip.infolist(), self._zip.getinfo(DOCUMENT).file_size
        are_bounded = all(member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members)
        require(are_bounded, "a member is compressed by a method other than deflate")
        check_size(sum(member.file_size for member in members), self._size, TOTAL_BYTES, self._name)
        check_size(length, self._size, DOCUMENT_BYTES, f"The {DOCUMENT} in {self._name}")
        with self._zip.open(DOCUMENT) as member:
            text = member.read(length)
        check_nesting(text, self._name)
        return json.loads(text.decode())

    def array(self, name: str) -> Array:
        if name not in self._arrays:
            with self._zip.open(name) as member:
                self._arrays[name] = _read_array(member, name)
        return self._arrays[name]

    def add(self, array: Array) -> str:
        """Hold an array that a migration has made, in memory only, and return the name that `array` takes."""
        name = f"migrated/{len(self._arrays)}"
        self._arrays[name] = array
        return name


def _read_array(member: io.BufferedIOBase | IO[bytes], name: str) -> Array:
    """Memory is taken as the bytes arrive, and never on the word of a header."""
    shape, fortran, dtype = _HEADER_READERS[np.lib.format.read_magic(member)](member)
    require(dtype.kind in ARRAY_KINDS, f"{name} holds Python objects")
    require(dtype.itemsize and min(shape, default=0) >= 0, f"{name} has a header that no array has")
    size, content = math.prod(shape) * dtype.itemsize, bytearray()
    while len(content) <= size and (block := member.read(_BLOCK_BYTES)):
        content += block
    require(len(content) == size, f"{name} is not of the size that its header gives")
    array = np.ndarray(shape, dtype, content, order="F" if fortran else "C")
    return array.astype(dtype.newbyteorder("="), copy=False)
