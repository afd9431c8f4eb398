"""The smallest file past each limit is refused, by a process that has little memory and time."""

import gzip
import io
import json
import os
import subprocess
import sys
import zipfile

import openpyxl
import pandas as pd
import pytest
from openpyxl.styles import Font

from mercer.io import DataError, read_data
from mercer.io.data import formats

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")

MB = 1 << 20
SHEET = "xl/worksheets/sheet1.xml"

CAPPED_READER = """
import json, pathlib, resource, sys
import openpyxl
from mercer.io import DataError, read_data

memory = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + (1 << 30)
seconds = int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2])) + 60
resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
results = {}
for file in pathlib.Path(sys.argv[1]).iterdir():
    try:
        results[file.name] = str(read_data(file)[0].shape)
    except DataError as error:
        results[file.name] = str(error)
print(json.dumps(results))
"""


def workbook(edit=lambda members: None, styled=(), **cells):
    """A table of two rows, with more cells, and with its archive's members edited."""
    book, saved, packed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in (["a", "b"], [1, 2], [3, 5]):
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    for place in styled:
        book.active[place].font = Font(bold=True)
    book.save(saved)
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    edit(members)
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def padded(members):
    members[SHEET] += b" " * (32 * MB + 1 - sum(map(len, members.values())))


def past_the_last_row(members):
    members[SHEET] = members[SHEET].replace(b'<row r="3"', b'<row r="1048577"')


def one_text_in_many_cells(members):
    kind = b"application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    part = b'<Override PartName="/texts.xml" ContentType="%b"/><Override' % kind
    members["[Content_Types].xml"] = members["[Content_Types].xml"].replace(b"<Override", part, 1)
    space = b"http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    members["texts.xml"] = b'<sst xmlns="%b"><si><t>%b</t></si></sst>' % (space, b"x" * 32_767)
    rows = b'<row><c t="s"><v>0</v></c></row>' * 1025
    members[SHEET] = b'<worksheet xmlns="%b"><sheetData>%b</sheetData></worksheet>' % (space, rows)


def wide(cell, separator, columns=500_001):
    return separator.join([cell] * columns) + b"\n"


FILES = {
    "line.gz": (lambda: gzip.compress(b"x" * MB) * 256 + gzip.compress(b"x\n"), "line 1 is longer than the limit"),
    "wide.csv": (lambda: wide(b"1", b",") * 2, "line 1 has more than the limit of 500,000 columns"),
    "quoted.tsv": (lambda: wide(b'"1"', b"\t") * 2, "limit of 500,000 columns"),
    "spaced.txt": (lambda: wide(b"1", b" ") * 2, "limit of 500,000 columns"),
    "tall.csv.gz": (lambda: gzip.compress(wide(b"1.2345678", b",", 10**6), 1) * 200, "limit of 500,000 columns"),
    "corner.xlsx": (lambda: workbook(XFD1048576=1), "as far as XFD1048576"),
    "spread.xlsx": (lambda: workbook(XFD1=1, A611=1), "as far as XFD1 and A611"),
    "rows.xlsx": (lambda: workbook(past_the_last_row), "limit of 1,048,576 rows"),
    "packed.xlsx": (lambda: workbook(padded), "200 times its size"),
    "shared.xlsx": (lambda: workbook(one_text_in_many_cells), "200 times its size"),
    # These are within the limits.
    "styled.xlsx": (lambda: workbook(styled=["XFD2", "XFD1048576"]), "(2, 2)"),
    "gap.xlsx": (lambda: workbook(A1048576=7, B1048576=8), "(3, 2)"),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (content, _) in FILES.items():
        (folder / name).write_bytes(content())
    env = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system"}  # Arrow's own pool reserves a gigabyte of addresses
    done = subprocess.run([sys.executable, "-c", CAPPED_READER, folder], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", FILES)
def test_a_file_at_a_limit(results, name):
    assert FILES[name][1] in results[name]


def test_a_parquet_file_has_the_same_limit_on_columns(monkeypatch):
    monkeypatch.setattr(formats, "MAX_COLUMNS", 2)
    assert read_data(io.BytesIO(pd.DataFrame({"a": [1], "b": [2]}).to_parquet()))[0].shape == (1, 2)
    with pytest.raises(DataError, match="more than the limit"):
        read_data(io.BytesIO(pd.DataFrame({"a": [1], "b": [2], "c": [3]}).to_parquet()))
