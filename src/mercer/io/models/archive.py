"""The container: a ZIP file of `model.json` and `arrays/<number>.npy`, each under a checksum.

There are limits on how deeply it may nest and how far it may unpack, so that a small file cannot exhaust a machine.
"""

import contextlib
import io
import json
import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from mercer.compute.arrays import Array
from mercer.errors import ModelFileError
from mercer.io.models.entry import require

MAGIC = b"PK\x03\x04"
DOCUMENT = "model.json"
ARRAY_KINDS = "biufSUMm"  # truth values, numbers, fixed-width strings and times; never Python objects

_SAMPLE_BYTES = 1 << 16
_WORTH_DEFLATING = 0.5  # measured numbers shrink by a twentieth, slowly; pixels and one-hot columns by nine tenths
_BLOCK_BYTES = 1 << 22
_HEADER_BYTES = 1024  # more than the header of any .npy member takes
_HEADER_READERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}

# Each term of a sum of kernels adds two levels, and Python's stack ends a fit before 200 terms.
DEEPEST = 700
# A file may unpack to this many times its size. Pixels shrink to a fifth, and a run of zeros to a thousandth.
RATIO = 200
# However small it is, it may unpack to this much in all, and this much of JSON, which takes far more once parsed.
TOTAL_BYTES = 500_000_000
DOCUMENT_BYTES = 20_000_000

_DEFLATED_BYTES = 1 << 20
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def array_name(number: int) -> str:
    return f"arrays/{number}.npy"


def write_archive(stream: IO[bytes], document: dict[str, Any], arrays: Sequence[Array]) -> None:
    """Write a model file. A member is left uncompressed if deflating it would break a limit on unpacking."""
    text = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    _check_nesting(text, "The model")
    is_large = len(text) > DOCUMENT_BYTES or len(text) + sum(a.nbytes + _HEADER_BYTES for a in arrays) > TOTAL_BYTES
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(_member(DOCUMENT, not (is_large and _packs_too_tightly(np.frombuffer(text, np.uint8)))), text)
        for number, array in enumerate(arrays):
            sample = array.flat[: _SAMPLE_BYTES // max(1, array.itemsize)].tobytes()
            shrinks = len(zlib.compress(sample, 1)) < _WORTH_DEFLATING * len(sample)
            member = _member(array_name(number), shrinks and not (is_large and _packs_too_tightly(array)))
            member.file_size = array.nbytes  # which tells ZipFile whether it needs 64-bit sizes
            with archive.open(member, "w") as out:
                np.lib.format.write_array(out, array, allow_pickle=False)


def _member(name: str, deflate: bool) -> zipfile.ZipInfo:
    """The header of a member. It has no date, so that one model always gives the same bytes."""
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
        _check_size(sum(member.file_size for member in members), self._size, TOTAL_BYTES, self._name)
        _check_size(length, self._size, DOCUMENT_BYTES, f"The {DOCUMENT} in {self._name}")
        with self._zip.open(DOCUMENT) as member:
            text = member.read(length)
        _check_nesting(text, self._name)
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
    """Read a .npy member. Memory is taken only as the bytes arrive, since the header may overstate the size."""
    shape, fortran, dtype = _HEADER_READERS[np.lib.format.read_magic(member)](member)
    require(dtype.kind in ARRAY_KINDS, f"{name} holds Python objects")
    require(dtype.itemsize and min(shape, default=0) >= 0, f"{name} has a header that no array has")
    size, content = math.prod(shape) * dtype.itemsize, bytearray()
    while len(content) <= size and (block := member.read(_BLOCK_BYTES)):
        content += block
    require(len(content) == size, f"{name} is not of the size that its header gives")
    array = np.ndarray(shape, dtype, content, order="F" if fortran else "C")
    return array.astype(dtype.newbyteorder("="), copy=False)


def _check_size(unpacked: int, packed: int, allowance: int, subject: str) -> None:
    """Refuse a file of `packed` bytes whose members are to take `unpacked`."""
    if unpacked > max(allowance, RATIO * packed):
        raise ModelFileError(
            f"{subject} unpacks to {unpacked / 1e6:,.0f} MB, from a file of {packed / 1e6:,.2f} MB. The limit is "
            f"{allowance / 1e6:,.0f} MB, or {RATIO} times the file's size if that is more. If you trust the file, "
            "unzip it and zip it again without compression."
        )


def _packs_too_tightly(array: Array) -> bool:
    """Whether deflating this array would come near the limit. For any other, it stops after a small part."""
    content, compressor, packed = array.ravel("A").view(np.uint8), zlib.compressobj(), 0
    for start in range(0, len(content), _DEFLATED_BYTES):
        packed += len(compressor.compress(content[start : start + _DEFLATED_BYTES].data))
        if RATIO * packed > 2 * len(content):
            return False
    return RATIO * (packed + len(compressor.flush())) <= 2 * len(content)


def _check_nesting(text: bytes, subject: str) -> None:
    """Refuse JSON that nests too deeply. This comes before parsing, which is recursive."""
    marks = np.frombuffer(re.sub(rb"\\.", b"", text).translate(None, _NOT_STRUCTURE), np.uint8)
    is_quote = marks == ord('"')
    brackets = marks[~is_quote & ~np.logical_xor.accumulate(is_quote)]
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    if steps.cumsum(dtype=np.int32).max(initial=0) > DEEPEST:
        raise _too_deep(subject)


@contextlib.contextmanager
def nesting_as_error(subject: str) -> Iterator[None]:
    """Report the end of Python's stack as nesting that is too deep. It may come first if the caller used much."""
    try:
        yield
    except RecursionError:
        raise _too_deep(subject) from None


def _too_deep(subject: str) -> ModelFileError:
    return ModelFileError(
        f"{subject} is nested too deeply: a model file holds at most {DEEPEST} levels, or fewer if Python's stack is "
        "short. Add up a long sum of kernels in groups, as in sum(map(sum, groups))."
    )
