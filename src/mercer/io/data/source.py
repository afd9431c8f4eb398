"""A file, pipe or stream as blocks of bytes or of text. Nothing here seeks, or holds more than a few blocks."""

import codecs
import contextlib
import io
import itertools
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from xopen import xopen

from mercer.errors import DataError, place

Origin: TypeAlias = str | os.PathLike[str] | IO[Any]

BLOCK_BYTES = 1 << 18  # the LIBSVM parser's scratch arrays then stay in the processor's cache
MAX_LINE_BYTES = 1 << 28  # ten million features on one line; without a limit, a wrong file fills memory

_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_LATIN = ["cp1252", "cp1250", "iso8859-2", "cp1254"]
_CYRILLIC, _EAST_ASIAN = ["cp1251", "koi8-r", "cp866"], ["cp932", "gb18030", "cp949", "cp950"]
_OTHER_SCRIPTS = [*_CYRILLIC, *_EAST_ASIAN, "cp1253", "cp1255", "cp1256", "cp874"]
_SNIFFED_LINES = 500
_DOUBTFUL_ODDS = (1.5, 2)  # of another code page over Windows-1252; below these it is noise, and above them it is sure


@dataclass
class ByteSource:
    """Decompressed content that can be read once."""

    name: str  # for messages
    suffix: str  # in lower case, without the compression's
    head: bytes  # the first block, for recognising the format
    blocks: Iterator[bytes]  # the whole content, head included
    path: Path | None  # where a reader that must seek finds the same bytes, if anywhere
    encoding: str | None = None  # once the text has shown it


@dataclass(frozen=True)
class Lines:
    """Whole lines in UTF-8, each ending in a line feed."""

    first: int  # the number of the first line in its file, from 1
    content: bytes

    @property
    def count(self) -> int:
        return int(np.count_nonzero(np.frombuffer(self.content, np.uint8) == ord("\n")))  # faster than bytes.count

    def between(self, start: int, stop: int | None = None) -> "Lines":
        """The lines from number `start` up to `stop`."""
        stream = io.BytesIO(self.content)
        lines = itertools.islice(stream, start - self.first, (stop or start) - self.first)
        return Lines(start, b"".join(lines) + (b"" if stop else stream.read()))


@contextlib.contextmanager
def open_source(origin: Origin) -> Iterator[ByteSource]:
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
        packed = io.BufferedReader(_Bytes(stream))
        content = stack.enter_context(xopen(packed, "rb", threads=0))
        blocks = _blocks(content, name)
        head, suffix = next(blocks, b""), Path(re.sub(r"\.(gz|bz2|xz|zst)$", "", name.lower())).suffix
        is_seekable = content is packed and path is not None and path.is_file()
        yield ByteSource(name, suffix, head, itertools.chain([head], blocks), path if is_seekable else None)


class _Bytes(io.RawIOBase):
    """A binary stream over any object with a `read`. It fills each request, even if a pipe gives a little at a time."""

    def __init__(self, stream: IO[Any]) -> None:
        self._stream, self._rest = stream, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while len(self._rest) < len(buffer) and (more := self._stream.read(len(buffer) - len(self._rest))):
            self._rest += more.encode() if isinstance(more, str) else more
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _blocks(stream: IO[bytes], name: str) -> Iterator[bytes]:
    try:
        yield from iter(lambda: stream.read(BLOCK_BYTES), b"")
    except Exception as error:  # each decompressor has errors of its own
        raise DataError(f"{name} is damaged or cut short ({error}). Copy or export it again.") from error


def text_lines(source: ByteSource, encoding: str | None = None, usual: str | None = None) -> Iterator[Lines]:
    """The source's text. With no `encoding`, text that is not Unicode is in the `usual` one, if there is one."""
    try:
        "".encode(encoding or "ascii")  # refuses codecs that are not for text, too
    except LookupError:
        raise DataError(f"{encoding!r} is not a known --encoding. Try one such as cp1251 or gbk.") from None
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    source.encoding, line, pending = encoding, 1, bytearray()
    for block, following in itertools.pairwise(itertools.chain(source.blocks, [b"", b""])):
        if not decoder and (not block.isascii() or b"\0" in block):
            source.encoding = _encoding(block + following, source.name, usual)
            decoder = codecs.getincrementaldecoder(source.encoding)()
        try:
            text = decoder.decode(block, not block) if decoder else ""
            content = block if source.encoding in (None, "utf-8") else text.encode()
        except UnicodeError as error:
            line += error.object[: error.start].count(b"\n") if isinstance(error, UnicodeDecodeError) else 0
            fault = f"not valid {encoding}" if encoding else "neither all UTF-8 nor all in one code page"
            raise DataError(f"{place(source.name, line)}: the text is {fault}. Give its --encoding.") from error
        end = max(content.rfind(b"\n"), content.rfind(b"\r", 0, -1)) + 1  # a CR LF may be split between two blocks
        if len(pending) + (max(0, content.find(b"\n")) if end else len(content)) > MAX_LINE_BYTES:
            limit = f"the limit of {MAX_LINE_BYTES >> 20} MB"
            raise DataError(f"{place(source.name, line)} is longer than {limit}. A data file has one row a line.")
        if end or (pending and not block):
            whole = b"".join([pending, memoryview(content)[:end] if block else content + b"\n"])
            whole = whole.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in whole else whole
            # Joining files leaves byte-order marks in the middle too.
            yield (lines := Lines(line, whole.replace(codecs.BOM_UTF8, b"") if b"\xef" in whole else whole))
            line, pending = line + lines.count, bytearray()
        pending += content[end:]


def _encoding(sample: bytes, name: str, usual: str | None) -> str:
    """The encoding of a sample. A file that starts as UTF-8 is held to it, so that a mixture is refused."""
    if b"\0" not in sample:
        lines = list(itertools.islice((line for line in io.BytesIO(sample) if not line.isascii()), _SNIFFED_LINES))
        with contextlib.suppress(UnicodeError):
            codecs.utf_8_decode(lines[0], "strict", lines[0].endswith(b"\n"))
            return "utf-8"
        sample = b"".join(lines)
        if re.sub(
            rb"m[\xb2\xb3]|\xb5[gml]|\xb0[CF]|\xa3\d", b"", sample
        ).isascii():  # units such as µg/m³ fit any language
            return usual or "cp1252"
    import chardet

    choices = _UNICODE + _LATIN + _OTHER_SCRIPTS * bool(re.search(rb"[\x80-\xff]{2}", sample))  # a lone £ is Latin
    found = chardet.detect_all(sample, True, compat_names=False, include_encodings=choices)
    best, scores = str(found[0]["encoding"] or "utf-8").lower(), {f["encoding"]: f["confidence"] for f in found}
    if best in _UNICODE or usual is not None:
        return best if best in _UNICODE else str(usual)
    odds = found[0]["confidence"] / (scores.get("cp1252") or 1e-9)
    is_alike = sample.decode("cp1252", "replace") == sample.decode(best, "replace")
    if _DOUBTFUL_ODDS[0] <= odds < _DOUBTFUL_ODDS[1] and not is_alike:
        raise DataError(f"{name} is not in UTF-8, and may be in {best} or in cp1252. Give its --encoding.")
    return "cp1252" if odds < _DOUBTFUL_ODDS[1] else best
