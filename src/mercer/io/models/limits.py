"""How deeply a model file may nest and how far it may unpack, so that a small file cannot exhaust a machine."""

import contextlib
import re
import zlib
from collections.abc import Iterator

import numpy as np

from mercer.compute.arrays import Array
from mercer.io.models.errors import ModelFileError

# Each term of a sum of kernels adds two levels, and Python's stack ends a fit before 200 terms.
DEEPEST = 700
# A file may unpack to this many times its size. Pixels shrink to a fifth, and a run of zeros to a thousandth.
RATIO = 200
# However small it is, it may unpack to this much in all, and this much of JSON, which takes far more once parsed.
TOTAL_BYTES = 500_000_000
DOCUMENT_BYTES = 20_000_000

_BLOCK_BYTES = 1 << 20
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def check_size(unpacked: int, packed: int, allowance: int, subject: str) -> None:
    """Refuse a file of `packed` bytes whose members are to take `unpacked`."""
    if unpacked > max(allowance, RATIO * packed):
        raise ModelFileError(
            f"{subject} unpacks to {unpacked / 1e6:,.0f} MB, from a file of {packed / 1e6:,.2f} MB. The limit is "
            f"{allowance / 1e6:,.0f} MB, or {RATIO} times the file's size if that is more. If you trust the file, "
            "unzip it and zip it again without compression."
        )


def packs_too_tightly(array: Array) -> bool:
    """Whether deflating this array would come near the limit. For any other, it stops after a small part."""
    content, compressor, packed = array.ravel("A").view(np.uint8), zlib.compressobj(), 0
    for start in range(0, len(content), _BLOCK_BYTES):
        packed += len(compressor.compress(content[start : start + _BLOCK_BYTES].data))
        if RATIO * packed > 2 * len(content):
            return False
    return RATIO * (packed + len(compressor.flush())) <= 2 * len(content)


def check_nesting(text: bytes, subject: str) -> None:
    """Refuse JSON that nests too deeply. This comes before parsing, which is recursive."""
    marks = np.frombuffer(re.sub(rb"\\.", b"", text).translate(None, _NOT_STRUCTURE), np.uint8)
    is_quote = marks == ord('"')
    brackets = marks[~is_quote & ~np.logical_xor.accumulate(is_quote)]
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    if steps.cumsum(dtype=np.int32).max(initial=0) > DEEPEST:
        raise _too_deep(subject)


@contextlib.contextmanager
def nesting_as_error(subject: str) -> Iterator[None]:
    """Python's stack may end before the limit does, if the caller has used much of it."""
    try:
        yield
    except RecursionError:
        raise _too_deep(subject) from None


def _too_deep(subject: str) -> ModelFileError:
    return ModelFileError(
        f"{subject} is nested too deeply: a model file holds at most {DEEPEST} levels, or fewer if Python's stack is "
        "short. Add up a long sum of kernels in groups, as in sum(map(sum, groups))."
    )
