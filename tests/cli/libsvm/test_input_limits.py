"""Huge inputs, given to the tools in a child process whose memory and time are capped."""

import gzip
import json
import os
import subprocess
import sys

import pytest

from mercer.io.data.libsvm import MAX_INDEX
from mercer.io.data.source import MAX_LINE_BYTES
from mercer.io.libsvm_models.model import MAX_CLASSES, MAX_VECTORS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads its own size from /proc")

# The cap is on memory beyond what the imports take. It runs each line, and prints their messages.
CHILD = """
import contextlib, io, json, resource, sys
from pathlib import Path
from mercer.cli.libsvm import predict, scale, train

size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (int(sys.argv[1]) << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
messages = []
for line in sys.argv[2:]:
    tool, *words = line.split()
    with contextlib.redirect_stderr(io.StringIO()) as err, contextlib.redirect_stdout(io.StringIO()):
        with contextlib.suppress(SystemExit):
            globals()[tool].main(words)
    messages.append(err.getvalue())
print(json.dumps(messages))
"""
START = b"svm_type c_svc\nkernel_type linear\n"
HEADER = START + b"nr_class 2\ntotal_sv 2\nrho 0\nlabel 1 2\nnr_sv 1 1\nSV\n"


def messages(folder, megabytes, lines):
    command = [sys.executable, "-c", CHILD, str(megabytes), *lines]
    env = os.environ | {"OMP_NUM_THREADS": "1"}  # each thread reserves memory, which counts towards the cap
    return json.loads(subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True, timeout=600).stdout)


def flood(start, unit, megabytes):
    """A small compressed file, in which `unit` repeats for this many megabytes."""
    return gzip.compress(start) + gzip.compress(unit * (2**20 // len(unit))) * megabytes + gzip.compress(b"\n")


def test_input_past_a_limit_is_refused(tmp_path):
    past_a_line = (MAX_LINE_BYTES >> 20) + 1
    model, ranges = "predict rows {} out", "scale -r {} rows"
    cases = [
        ("train {}", b"1 %d:1\n" % (MAX_INDEX + 1), "above the limit of 2,147,483,646"),
        ("train {}", b"".join(b"%d 1:1\n" % label for label in range(MAX_CLASSES + 1)), "for regression give -s 3"),
        ("train -t 4 {}", b"1 0:1 1:1\n2 0:1 1:1\n" * 20_000, "too sparse"),
        ("train {}", flood(b"1", b" ", past_a_line), "longer than the limit"),
        ("train {}", flood(b"1", b" 1:1", 32), "appears twice"),
        ("train {}", flood(b"1", b" 10", 32), "expected index:value"),
        (model, START + b"nr_class %d\n" % (MAX_CLASSES + 1), f"limit of {MAX_CLASSES:,}"),
        (model, START + b"total_sv %d\n" % (MAX_VECTORS + 1), f"limit of {MAX_VECTORS:,}"),
        (model, HEADER.replace(b"total_sv 2", b"total_sv %d" % MAX_VECTORS), "but 0 follow"),
        (model, HEADER + b"1 1:1\n1 %d:1\n" % (MAX_INDEX + 1), "above the limit"),
        (model, flood(START + b"nr_class 2\nrho", b" 10", 64), "rho has more values"),
        (model, flood(HEADER, b"1 1:1\n", 4096), "but more follow"),
        (model, flood(HEADER, b" ", 4096), "longer than the limit"),
        (ranges, b"x\n0 1\n%d 0 1\n" % (MAX_INDEX + 1), "an index from 0 to 2,147,483,646"),
        (ranges, flood(b"x\n0 1\n", b"1 0 1\n", 4096), "two ranges for one index"),
        (ranges, flood(b"x\n0 1\n", b"10 ", 64), "line 3: expected"),
    ]
    (tmp_path / "rows").write_text("1 1:1\n")
    for number, (_, content, _) in enumerate(cases):
        (tmp_path / str(number)).write_bytes(content)
    said = messages(tmp_path, 600, [line.format(number) for number, (line, _, _) in enumerate(cases)])
    for message, (_, _, cause) in zip(said, cases, strict=True):
        assert message.startswith("error: ") and cause in message


def test_the_largest_index_and_a_million_columns_fit_in_little_memory(tmp_path):
    (tmp_path / "far").write_text(f"1 1:1 {MAX_INDEX}:1\n2 1:2\n")
    (tmp_path / "wide").write_text("1" + "".join(f" {index}:1" for index in range(1, 1_000_001)) + "\n2\n")
    steps = ["train -t 0 {0}", "predict {0} {0}.model {0}.out", "scale -l 0 -s ranges {0}", "scale -r ranges {0}"]
    assert not any(messages(tmp_path, 4000, [step.format(name) for name in ("far", "wide") for step in steps]))
    assert (tmp_path / "far.out").read_text() == (tmp_path / "wide.out").read_text() == "1\n2\n"
