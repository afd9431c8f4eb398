"""LIBSVM and SVMlight text: one `label [qid:n] index:value ... [# comment]` a line.

A block of lines is parsed at once by array operations. A block that is at all irregular is read
again one word at a time, which is where every error message comes from. A very long line is parsed
in pieces, so that the scratch memory stays that of a block.

In a multi-label file, a row starts with any number of labels, such as `1,3`.
For a precomputed kernel, each row is `label 0:serial 1:K(x, x₁) 2:K(x, x₂) ...`.
"""

import itertools
import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Array, Floats, Indices, Matrix
from mercer.errors import DataError, place, quoted, warn
from mercer.io.data.source import Lines, Origin, open_source, text_lines

MAX_INDEX = 2**31 - 2  # the width then fits in 32 bits, as in LIBSVM
_MAX_DIGITS = len(str(MAX_INDEX))
_CHUNK_ENTRIES = 1 << 20  # about 12 MB: enough rows to keep a model's threads busy
_PIECE_BYTES = 1 << 19  # of a long line: above an ordinary block, which is then parsed whole

_NUMBER = re.compile(r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?", re.ASCII)
_HEXADECIMAL = re.compile(r"[+-]?0x(?:[\da-f]++\.?[\da-f]*+|\.[\da-f]++)(?:p[+-]?\d++)?", re.ASCII | re.IGNORECASE)
_WORD = re.compile(r"\S++(?:(?<=:)[ \t]++\S++)?")  # blanks may follow a colon
_LABELS = re.compile(r"(?:\s*+[^\s:#]++(?!:))*+")  # the words before the first pair
_WORD_END = re.compile(rb"[^\s:](?=[ \t])")
_FILLED = re.compile(rb"\s*+(?=.)")
_REGULAR_BYTES = b"0123456789+-.eE: \t\n"

_MAX_SPARSITY = 100  # values in the matrix, for each one that its file gives
_FREE_VALUES = 1 << 20  # a matrix of up to this many may be as empty as it likes


@dataclass(frozen=True)
class LibsvmRows:
    """Rows of a LIBSVM file, with their indices as written, sorted within each row."""

    file: str
    lines: Indices  # each row's line in the file
    labels: Array  # a number for each row; in a multi-label file, a sorted tuple of integers
    counts: Indices  # each row's number of entries
    indices: Array
    values: Floats

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def index_base(self) -> int:
        """The first index, which is 0 if that occurs, and otherwise 1."""
        return int(self.indices.min(initial=1))

    @property
    def largest_index(self) -> int:
        return int(self.indices.max(initial=0))

    def matrix(self, index_base: int | None = None, n_features: int | None = None) -> Matrix:
        """A CSR array whose column j holds index j + `index_base`. Both default to what these rows show.

        Indices past `n_features` are left out, with a warning: training never saw them.
        """
        base = self.index_base if index_base is None else index_base
        if base not in (0, 1):
            raise ValueError(f"index_base must be 0 or 1, not {base!r}.")
        if self.index_base < base:
            raise DataError(
                f"{self.place_of(int(self.indices.argmin()))}: there is an index 0, but features are "
                "numbered from 1. Number both files alike, or train with --index-base 0."
            )
        needed = self.largest_index + 1 - base
        width = needed if n_features is None else n_features
        ends = np.concatenate([[0], np.cumsum(self.counts)])
        if ends[-1] <= MAX_INDEX:
            ends = ends.astype(np.int32)
        X = sparse.csr_array((self.values, self.indices - base, ends), shape=(len(self), max(needed, width)))
        if needed > width:
            warn(f"{self.file}: indices above {width - 1 + base} are ignored; the model has no such features.")
            X = X[:, :width]
        return X

    def place_of(self, entry: int) -> str:
        """The file and line that hold this entry of `values`."""
        return place(self.file, self.lines[np.searchsorted(np.cumsum(self.counts), entry, side="right")])


def read_libsvm(origin: Origin) -> LibsvmRows:
    """All the rows of a LIBSVM file."""
    return joined(list(libsvm_chunks(origin)))


def libsvm_chunks(origin: Origin) -> Iterator[LibsvmRows]:
    """The rows of a LIBSVM file, some megabytes at a time."""
    with open_source(origin) as source:
        yield from parse_chunks(text_lines(source), source.name)


def parse_chunks(blocks: Iterable[Lines], file: str, multilabel: bool = False) -> Iterator[LibsvmRows]:
    parse = _parse_multilabel_block if multilabel else _parse_block
    waiting: list[LibsvmRows] = []
    size = total = 0
    for rows in itertools.chain.from_iterable(parse(block, file) for block in blocks):
        if len(rows):
            waiting.append(rows)
        size, total = size + len(rows) + len(rows.values), total + len(rows)
        if size >= _CHUNK_ENTRIES:
            yield joined(waiting)
            waiting, size = [], 0
    if waiting:
        yield joined(waiting)
    if not total:
        raise DataError(f"{file} is empty: it has no rows of data.")


def joined(parts: Sequence[LibsvmRows]) -> LibsvmRows:
    if len(parts) == 1:
        return parts[0]
    fields = ("lines", "labels", "counts", "indices", "values")
    return LibsvmRows(parts[0].file, *(np.concatenate([getattr(p, f) for p in parts]) for f in fields))


def filled_lines(block: Lines) -> Iterator[tuple[int, bytes]]:
    """The number and text of each line that is not blank. A regular expression skips the blank ones quickly."""
    content, line, end = block.content, block.first, 0
    while found := _FILLED.match(content, end):
        line += content.count(b"\n", end, found.end())
        start, end = content.rfind(b"\n", 0, found.end()) + 1, content.index(b"\n", found.end())
        yield line, content[start:end]


def _parse_multilabel_block(block: Lines, file: str) -> Iterator[LibsvmRows]:
    """Read each line's labels and blank them out. The rest is parsed as usual, after a label of 0."""
    texts, labels, zero = [""] * (block.content.count(b"\n") + 1), {}, "0 "
    for line, content in filled_lines(block):
        if (text := content.partition(b"#")[0].decode()).strip():
            field = next(_LABELS.finditer(text))[0]
            try:
                labels[line] = _label_set(field)
            except DataError as error:
                raise DataError(f"{place(file, line)}: {error}") from None
            texts[line - block.first] = zero + " " * len(field) + text[len(field) :]
    for rows in _parse_block(Lines(block.first, "\n".join(texts).encode()), file, -len(zero)):
        yield replace(rows, labels=np.fromiter((labels[line] for line in rows.lines.tolist()), object, len(rows)))


def _label_set(field: str) -> tuple[int, ...]:
    words = [word for word in map(str.strip, field.split(",")) if word]
    for word in words:
        if not (_NUMBER.fullmatch(word) and 0 <= float(word) <= MAX_INDEX and float(word).is_integer()):
            raise DataError(
                f"the label {quoted(word)} is not a whole number from 0 to {MAX_INDEX:,}. "
                "Number the labels, and put commas between them, as in 1,3."
            )
    return tuple(sorted({int(float(word)) for word in words}))


def _parse_block(block: Lines, file: str, offset: int = 0) -> Iterator[LibsvmRows]:
    """Parse a block. `offset` is added to the columns that messages name."""
    if len(block.content) <= _PIECE_BYTES:
        yield _parse(block, file, offset)
        return
    content, line, start = block.content, block.first, 0
    while start < len(content):
        if end := content.rfind(b"\n", start, start + _PIECE_BYTES) + 1:
            yield _parse(Lines(line, content[start:end]), file, offset)
        else:
            end = content.index(b"\n", start) + 1
            comment = content.find(b"#", start, end)
            yield _parse_long_line(content, start, end - 1 if comment < 0 else comment, line, file, offset)
        line, start = line + content.count(b"\n", start, end), end


def _parse_long_line(content: bytes, start: int, stop: int, line: int, file: str, offset: int) -> LibsvmRows:
    """Parse the row in content[start:stop]. It is cut between words, and each later piece gets a label of 0."""
    pieces, label = [], b""
    while True:
        cut = _WORD_END.search(content, start + _PIECE_BYTES // 2, stop)
        end = cut.end() if cut else stop
        piece = Lines(line, b"".join([label, memoryview(content)[start:end], b"\n"]))
        pieces.append(_parse(piece, file, offset - len(label)))
        if not cut:
            break
        offset += len(piece.content.decode()) - len(label) - 1
        label, start = b"0" * len(pieces[-1]), end
    rows = joined(pieces)
    pieces.clear()
    counts = np.full(len(rows.counts[:1]), len(rows.values))
    return _sorted(replace(rows, lines=rows.lines[:1], labels=rows.labels[:1], counts=counts))


def _parse(block: Lines, file: str, offset: int = 0) -> LibsvmRows:
    """Parse a block, or a piece of a line that has `offset` characters before it."""
    rows = _parse_regular(block, file) if len(block.content) <= _PIECE_BYTES else None
    return _sorted(_parse_words(block, file, offset) if rows is None else rows)


def _parse_regular(block: Lines, file: str) -> LibsvmRows | None:
    """Parse a block by array operations, or return None if anything in it is out of the ordinary."""
    content = b"\n" + block.content
    if b"#" in content:
        content = re.sub(rb"#.*", b"", content)
    if b"q" in content:
        content = re.sub(rb"(\n[ \t]*+\S++)[ \t]++qid:\d++(?=\s)", rb"\1", content)
    if content.translate(None, _REGULAR_BYTES):
        return None
    text = np.frombuffer(content, np.uint8).copy()
    space, colons = text <= ord(" "), np.flatnonzero(text == ord(":"))
    if space[colons + 1].any():
        closed = re.sub(rb":[ \t]++", b":", block.content)
        return None if closed == block.content else _parse_regular(Lines(block.first, closed), file)
    words = np.flatnonzero(space[:-1] > space[1:]) + 1
    line_feeds = np.flatnonzero(text == ord("\n"))
    words_before = np.searchsorted(words, line_feeds)
    word_counts = np.diff(words_before)
    lines = np.flatnonzero(word_counts)
    is_pair = np.ones(len(words), bool)
    is_pair[words_before[lines]] = False

    # The k-th colon must follow the digits that start the k-th pair.
    starts = words[is_pair]
    if not len(words) or len(starts) != len(colons):
        return None
    lengths = colons - starts
    if lengths.min(initial=1) < 1 or lengths.max(initial=0) > _MAX_DIGITS:
        return None
    indices = np.zeros(len(colons), np.int64)
    for power in range(lengths.max(initial=0)):
        longer = np.flatnonzero(lengths > power) if power else slice(None)
        positions = colons[longer] - 1 - power
        digits = text[positions] - ord("0")
        if digits.max() > 9:
            return None
        indices[longer] += digits * np.int64(10**power)
        text[positions] = ord(" ")

    # With the indices blanked out, one number is left of each word.
    text[colons] = text[line_feeds] = ord(" ")
    try:
        numbers = np.loadtxt([text.tobytes().decode()], comments=None, ndmin=1)
    except ValueError:
        return None
    if len(numbers) != len(words) or not np.isfinite(numbers).all() or indices.max(initial=0) > MAX_INDEX:
        return None
    labels, values = numbers[~is_pair], numbers[is_pair]
    return LibsvmRows(file, block.first + lines, labels, word_counts[lines] - 1, indices.astype("i4"), values)


def _parse_words(block: Lines, file: str, offset: int = 0) -> LibsvmRows:
    lines, labels, counts, indices, values = [], [], [], array("i"), array("d")
    for line, text in filled_lines(block):
        words, before = _WORD.finditer(text.partition(b"#")[0].decode()), len(values)
        if (word := next(words, None)) is None:
            continue
        try:
            labels.append(_label(word[0]))
            for number, word in enumerate(words):
                if number or not re.fullmatch(r"qid:[ \t]*+\d++", word[0]):
                    index, value = _pair(word[0])
                    indices.append(index)
                    values.append(value)
        except DataError as error:
            raise DataError(f"{place(file, line, offset + word.start() + 1)}: {error}") from None
        lines.append(line)
        counts.append(len(values) - before)
    return LibsvmRows(
        file,
        np.array(lines, np.intp),
        np.array(labels, float),
        np.array(counts, np.intp),
        np.array(indices, np.int32),
        np.array(values, float),
    )


def _label(word: str) -> float:
    if re.match(r"\d+:", word):
        raise DataError(
            f"the line starts with {quoted(word)}. Put a label first; 0 will do for predicting. "
            "If a row may have several labels or none, train with --multilabel."
        )
    if re.fullmatch(r"\d++(?:,\d*+)++", word):
        raise DataError(f"{quoted(word)} looks multi-label. If it is, train with --multilabel; decimals take a point.")
    return _number(word, "label")


def _pair(word: str) -> tuple[int, float]:
    index, colon, value = word.partition(":")
    if not colon:
        raise DataError(f"expected index:value, found {quoted(word)}. For a table, give --format csv.")
    if not re.fullmatch(r"\+?[0-9]+", index):
        raise DataError(f"the index in {quoted(word)} is not a whole number from 0.")
    digits = index.lstrip("+0") or "0"
    if len(digits) > _MAX_DIGITS or int(digits) > MAX_INDEX:
        raise DataError(f"the index in {quoted(word)} is above the limit of {MAX_INDEX:,}. Renumber them.")
    value = value.lstrip(" \t")
    if index == "0" and value == "?":  # LIBSVM's manual writes a test row's serial number this way
        return 0, 0.0
    return int(digits), _number(value, "value")


def _number(word: str, role: str) -> float:
    if _NUMBER.fullmatch(word):
        number = float(word)
    elif _HEXADECIMAL.fullmatch(word):  # C writes these with %a, and LIBSVM reads them
        try:
            number = float.fromhex(word)
        except OverflowError:
            number = math.inf
    else:
        cure = " Use a decimal point." if _NUMBER.fullmatch(word.replace(",", ".")) else ""
        raise DataError(f"the {role} {quoted(word)} is not a finite number.{cure}")
    if math.isinf(number):
        raise DataError(f"the {role} {quoted(word)} is too large for float64.")
    return number


def _sorted(rows: LibsvmRows) -> LibsvmRows:
    keys = np.repeat(np.arange(len(rows), dtype=np.int64) << 32, rows.counts) + rows.indices
    if (keys[1:] > keys[:-1]).all():
        return rows
    order = np.argsort(keys, kind="stable")
    if (repeats := order[1:][np.diff(keys[order]) == 0]).size:
        raise DataError(f"{rows.place_of(repeats[0])}: the index {rows.indices[repeats[0]]} appears twice. Keep one.")
    return LibsvmRows(rows.file, rows.lines, rows.labels, rows.counts, rows.indices[order], rows.values[order])


def serials_and_kernel(rows: LibsvmRows) -> tuple[Floats, Floats]:
    """Split the rows of a precomputed kernel into their serial numbers and their kernel values.

    A row with no serial number gets 0. The numbers are not checked here, since only training uses them.
    """
    require_filled(rows, rows.largest_index)
    full = rows.matrix(0, rows.largest_index + 1).toarray()
    return full[:, 0], full[:, 1:]


def kernel_to_predict(rows: LibsvmRows, needed: int) -> Floats:
    """The kernel values alone, for a model that uses the first `needed` training rows."""
    if rows.largest_index < needed:
        raise DataError(
            f"{rows.file} has kernel values up to index {rows.largest_index}, but the model needs {needed}. "
            "Give each row its value against every training row."
        )
    return serials_and_kernel(rows)[1]


def require_filled(rows: LibsvmRows, width: int) -> None:
    """Refuse rows that are too sparse to be a precomputed kernel of this width, whose values are all written out."""
    if len(rows) * width > max(_MAX_SPARSITY * len(rows.values), _FREE_VALUES):
        raise DataError(
            f"{rows.file} is too sparse to be a precomputed kernel: it gives under 1 in {_MAX_SPARSITY} of the "
            "matrix's values. Write them all, or choose another kernel."
        )
