import bz2
import gzip
import io
import lzma
import os
import sys
import threading

import pytest

from mercer.io import DataError
from mercer.io.data import source
from mercer.io.data.source import open_source, text_lines

TEXT = "name,price\nZoë,5 €\n" * 40


def text_of(origin, encoding=None):
    with open_source(io.BytesIO(origin) if isinstance(origin, bytes) else origin) as opened:
        return b"".join(block.content for block in text_lines(opened, encoding)).decode()


@pytest.fixture(autouse=True, params=[16, 1 << 18])
def block_size(request, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", request.param)


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compression_is_recognised_by_content(module):
    packed = module.compress(TEXT.encode())
    assert text_of(packed) == TEXT
    assert text_of(packed + packed) == TEXT + TEXT
    with pytest.raises(DataError, match="damaged or cut short"):
        text_of(packed[:-9])


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_encodings_and_line_ends(encoding, end):
    assert text_of(TEXT.replace("\n", end).encode(encoding)) == TEXT


def test_other_encodings_are_found_and_can_be_named():
    content = "город\n".encode("cp1251")
    assert text_of(content) == text_of(content, "cp1251") == "город\n"
    with pytest.raises(DataError, match="not a known --encoding"):
        text_of(content, "hex")
    with pytest.raises(DataError, match="line 3: the text is not valid utf-8"):
        text_of(b"a\nb\n" + content, "utf-8")


def test_mixed_encodings_name_the_line():
    with pytest.raises(DataError, match="line 81: the text is neither"):
        text_of(TEXT.encode() + "é\n".encode("cp1252"))


def test_standard_input_pipes_and_text_streams(monkeypatch):
    reader, writer = os.pipe()

    def trickle():
        for byte in gzip.compress(TEXT.encode()):
            os.write(writer, bytes([byte]))
        os.close(writer)

    threading.Thread(target=trickle).start()
    with os.fdopen(reader, "rb", buffering=0) as pipe:
        assert text_of(pipe) == TEXT
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    assert text_of("-") == text_of(io.StringIO(TEXT)) == TEXT


def test_an_endless_line_is_refused(monkeypatch):
    monkeypatch.setattr(source, "MAX_LINE_BYTES", 100)
    with pytest.raises(DataError, match="line 2 is longer than the limit"):
        text_of(b"a\n" + b"x" * 200)
