"""A file, pipe or stream as blocks of bytes or of text, whatever its compression and encoding.

Nothing here seeks, so pipes work, and nothing holds more than a block, so files of any size do.
"""

import bz2
import codecs
import contextlib
import gzip
import io
import itertools
import lzma
import os
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

from mercer.io.data.errors import DataError, place, warn

Origin: TypeAlias = str | os.PathLike[str] | IO[Any]

BLOCK_BYTES = 1 << 18  # the LIBSVM parser's scratch arrays then stay in the processor's cache
MAX_LINE_BYTES = 1 << 28  # ten million features on one line; without a limit, a wrong file fills memory

_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")
_DECOMPRESSORS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_BYTE_ORDER_MARKS = {  # UTF-32's little-endian mark starts with UTF-16's, so it comes first
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass(frozen=True)
class Source:
    """Decompressed content that can be read once."""

    name: str  # for messages
    suffix: str  # in lower case, without the compression's
    head: bytes  # the first block, for recognising the format
    blocks: Iterator[bytes]  # the whole content, head included
    path: Path | None  # where a reader that must seek finds the same bytes, if anywhere


@dataclass(frozen=True)
class Lines:
    """Whole lines in UTF-8, each ending in a line feed."""

    first: int  # the number of the first line in its file, from 1
    content: bytes


@contextlib.contextmanager
def open_source(origin: Origin) -> Iterator[Source]:
    """Open a path, a file object, or standard input (`"-"`). Compression is recognised by content."""
    with contextlib.ExitStack() as stack:
        path = None
        if not isinstance(origin, str | os.PathLike):
            name, stream = str(getattr(origin, "name", "the stream")), origin
        elif origin == "-":
            name, stream = "standard input", sys.stdin.buffer
        else:
            name, path = os.fspath(origin), Path(origin).expanduser()
            stream = stack.enter_context(path.open("rb"))
        head, blocks = _with_head(_blocks(stream, name))
        for magic, decompressor in _DECOMPRESSORS.items():
            if re.match(magic, head):
                stream = stack.enter_context(decompressor(_Stream(blocks)))
                (head, blocks), path = _with_head(_blocks(stream, name)), None
                break
        plain = Path(name.lower())
        suffix = Path(plain.stem).suffix if plain.suffix in _COMPRESSED_SUFFIXES else plain.suffix
        yield Source(name, suffix, head, blocks, path if path and path.is_file() else None)


def text_lines(source: Source, encoding: str | None = None) -> Iterator[Lines]:
    """The source's text. With no `encoding`, it is UTF-8, UTF-16, UTF-32 or else Windows-1252."""
    encoding = encoding or _wide_encoding(source.head)
    blocks = _transcoded(source, encoding) if encoding else source.blocks
    return _as_utf8(_whole_lines(blocks, source.name), source.name)


def _blocks(stream: IO[Any], name: str) -> Iterator[bytes]:
    try:
        while block := stream.read(BLOCK_BYTES):
            yield block.encode() if isinstance(block, str) else block
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        raise DataError(f"{name} is damaged or cut short ({error}). Copy or export it again.") from error


def _with_head(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = bytearray()
    for block in blocks:  # an unbuffered pipe may give a few bytes at a time
        head += block
        if len(head) >= BLOCK_BYTES:
            break
    return bytes(head), itertools.chain([bytes(head)], blocks)


class _Stream(io.RawIOBase):
    """Blocks as a file object, which is what the decompressors take."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest = blocks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        filled = 0
        while filled < len(buffer) and (rest := self._rest or memoryview(next(self._blocks, b""))):
            size = min(len(buffer) - filled, len(rest))
            buffer[filled : filled + size], self._rest = rest[:size], rest[size:]
            filled += size
        return filled


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a zero in every other byte of its digits and separators.
    head = head[:4096]
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) < len(head) / 20:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _transcoded(source: Source, encoding: str) -> Iterator[bytes]:
    try:
        "".encode(encoding)  # refuses codecs that are not for text, too
        decoder = codecs.getincrementaldecoder(encoding)()
    except LookupError:
        raise DataError(f"{encoding!r} is not a known --encoding. Try one such as cp1251 or gbk.") from None
    line = 1
    try:
        for block in source.blocks:
            text = decoder.decode(block)
            line += text.count("\n")
            yield text.encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].decode(error.encoding, "ignore").count("\n")
        raise DataError(
            f"{place(source.name, line)}: the text is not valid {encoding}. Give the right --encoding."
        ) from error


def _whole_lines(blocks: Iterator[bytes], name: str) -> Iterator[Lines]:
    line, pending, after_return = 1, bytearray(), False
    for block in filter(None, blocks):
        if after_return:  # a CR LF may be split between two blocks
            block = block.removeprefix(b"\n")
        after_return = block.endswith(b"\r")
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if end := block.rfind(b"\n") + 1:
            _check_length(len(pending) + block.find(b"\n"), name, line)
            yield Lines(line, bytes(pending) + block[:end])
            line += block.count(b"\n")
            pending.clear()
        pending += block[end:]
        _check_length(len(pending), name, line)
    if pending:
        yield Lines(line, bytes(pending) + b"\n")


def _check_length(length: int, name: str, line: int) -> None:
    if length > MAX_LINE_BYTES:
        raise DataError(
            f"{place(name, line)} is longer than the limit of {MAX_LINE_BYTES >> 20} MB. "
            "Check that this is a data file, with one row a line."
        )


def _as_utf8(blocks: Iterator[Lines], name: str) -> Iterator[Lines]:
    """The first line that is not ASCII settles whether the file is UTF-8 or Windows-1252."""
    encoding = None
    for block in blocks:
        content = block.content
        if found := not content.isascii() and re.search(rb"[\x80-\xff].*", content):
            if encoding is None:
                encoding = "utf-8" if _is_utf8(found[0]) else "cp1252"
                if encoding == "cp1252" and re.search(rb"[\x80-\xff]{4}", content):
                    warn(f"{name} was read as Windows-1252. If its text looks wrong, give its --encoding.")
            try:
                # Joining files leaves byte-order marks in the middle too.
                content = content.decode(encoding).replace("\ufeff", "").encode()
            except UnicodeDecodeError as error:
                line = block.first + content.count(b"\n", 0, error.start)
                raise DataError(
                    f"{place(name, line)}: the text is neither all UTF-8 nor all Windows-1252. "
                    "Save it as UTF-8, or give its --encoding."
                ) from error
        yield Lines(block.first, content)


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content
