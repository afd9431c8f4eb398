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

from xopen import xopen

from mercer.io.data.errors import DataError, place

Origin: TypeAlias = str | os.PathLike[str] | IO[Any]

BLOCK_BYTES = 1 << 18  # the LIBSVM parser's scratch arrays then stay in the processor's cache
MAX_LINE_BYTES = 1 << 28  # ten million features on one line; without a limit, a wrong file fills memory

_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_CODE_PAGES = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp932", "gb18030", "cp949", "koi8-r"]
_DOUBTFUL_ODDS = (1.5, 2)  # of another code page over Windows-1252; below these it is noise, and above them it is sure


@dataclass
class Source:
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

    def between(self, start: int, stop: int | None = None) -> "Lines":
        """The lines from number `start` up to `stop`."""
        stream = io.BytesIO(self.content)
        lines = itertools.islice(stream, start - self.first, (stop or start) - self.first)
        return Lines(start, b"".join(lines) + (b"" if stop else stream.read()))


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
        packed = io.BufferedReader(_Bytes(stream))
        content = stack.enter_context(xopen(packed, "rb", threads=0))  # type: ignore[call-overload]
        blocks = _blocks(content, name)
        head, suffix = next(blocks, b""), Path(re.sub(r"\.(gz|bz2|xz|zst)$", "", name.lower())).suffix
        is_seekable = content is packed and path is not None and path.is_file()
        yield Source(name, suffix, head, itertools.chain([head], blocks), path if is_seekable else None)


class _Bytes(io.RawIOBase):
    """Any object with a `read`, of text or bytes, as a stream that fills each request. A pipe may trickle."""

    def __init__(self, stream: IO[Any]) -> None:
        self._stream, self._rest = stream, bytearray()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while len(self._rest) < len(buffer) and (more := self._stream.read(len(buffer))):
            self._rest += more.encode() if isinstance(more, str) else more
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _blocks(stream: IO[bytes], name: str) -> Iterator[bytes]:
    try:
        yield from iter(lambda: stream.read(BLOCK_BYTES), b"")
    except Exception as error:  # each decompressor has errors of its own
        raise DataError(f"{name} is damaged or cut short ({error}). Copy or export it again.") from error


def text_lines(source: Source, encoding: str | None = None, usual: str | None = None) -> Iterator[Lines]:
    """The source's text. With no `encoding`, text that is not Unicode is in the `usual` one, if there is one."""
    source.encoding, decoder, newlines = encoding, None, io.IncrementalNewlineDecoder(None, translate=True)
    line, pending = 1, bytearray()
    for block, following in itertools.pairwise(itertools.chain(source.blocks, [b""])):
        if source.encoding is None and (not block.isascii() or b"\0" in block):
            source.encoding = _encoding(block + following, source.name, usual)
        try:
            if decoder is None and source.encoding is not None:
                "".encode(source.encoding)  # refuses codecs that are not for text, too
                decoder = codecs.getincrementaldecoder(source.encoding)()
            text = decoder.decode(block, not following) if decoder else block.decode()
        except LookupError:
            raise DataError(f"{encoding!r} is not a known --encoding. Try one such as cp1251 or gbk.") from None
        except UnicodeError as error:
            before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            where = place(source.name, line + before.count(b"\n"))
            raise DataError(f"{where}: the text is not valid {source.encoding}. Give its --encoding.") from error
        # Joining files leaves byte-order marks in the middle too.
        content = newlines.decode(text, not following).replace("\ufeff", "").encode(errors="replace")
        if len(pending) + len(content.partition(b"\n")[0]) > MAX_LINE_BYTES:
            raise DataError(
                f"{place(source.name, line)} is longer than the limit of {MAX_LINE_BYTES >> 20} MB. "
                "Check that this is a data file, with one row a line."
            )
        if end := content.rfind(b"\n") + 1:
            yield Lines(line, bytes(pending) + content[:end])
            line, pending = line + content.count(b"\n"), bytearray()
        pending += content[end:]
    if pending:
        yield Lines(line, bytes(pending) + b"\n")


def _encoding(sample: bytes, name: str, usual: str | None) -> str:
    """A file that starts as UTF-8 is held to it, so that a mixture of encodings is refused and not misread."""
    if b"\0" not in sample:
        sample = b"".join(line for line in sample.splitlines(keepends=True) if not line.isascii())
        with contextlib.suppress(UnicodeError):
            codecs.utf_8_decode(sample.partition(b"\n")[0], "strict", b"\n" in sample)
            return "utf-8"
    import chardet

    found = chardet.detect_all(sample, True, compat_names=False, include_encodings=_UNICODE + _CODE_PAGES)
    best, scores = str(found[0]["encoding"] or "utf-8").lower(), {f["encoding"]: f["confidence"] for f in found}
    if best in _UNICODE or usual is not None:
        return best if best in _UNICODE else str(usual)
    odds = found[0]["confidence"] / (scores.get("cp1252") or 1e-9)
    western, other = (sample.decode(encoding, "replace").splitlines() for encoding in ("cp1252", best))
    if _DOUBTFUL_ODDS[0] <= odds < _DOUBTFUL_ODDS[1] and western != other:
        raise DataError(f"{name} is not in UTF-8, and may be in {best} or in cp1252. Give its --encoding.")
    return "cp1252" if odds < _DOUBTFUL_ODDS[1] else best
