"""Time `io.read_data` beside scikit-learn's LIBSVM loader and pandas, and at ten times the size.

    python benchmarks/reading.py FOLDER

Every `*.train.svm*` and `*.train.csv*` file in FOLDER is read, uncompressed, from a temporary folder, and so are some
seeded tables of other shapes. It also times the preparation of one row. It fails if a target is missed.
"""

import argparse
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file

from mercer import SVC
from mercer.io import PreparedModel, read_data
from mercer.io.data.source import open_source

MOST_RATIO, MOST_GROWTH, MOST_ROW_SECONDS = 3, 15, 1e-3
SETUP_SECONDS = 0.003  # for finding the format, the separator and the header, whatever the size
LARGEST_REPEATED = 2e7  # bytes; a larger file is compared with its own first tenth


def seconds(read, source, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        read(source)
        times.append(time.perf_counter() - start)
    return min(times)


def peak_bytes(path):
    tracemalloc.start()
    read_data(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def content_of(path):
    with open_source(path) as source:
        return b"".join(source.blocks).rstrip() + b"\n"


def made_tables():
    """Clean tables in the shapes that people bring."""
    random, n = np.random.default_rng(0), 50_000
    words = np.array([f"word{k}" for k in range(2000)])
    numbers = pd.DataFrame(random.normal(size=(n, 10)).round(6)).add_prefix("x")
    mixed = numbers.iloc[:, :4].assign(
        town=random.choice(["Oslo", "Århus", "Rome, NY"], n), kind=random.choice(words, n)
    )
    return {
        "wide, 20 × 10,000": pd.DataFrame(random.normal(size=(20, 10_000)).round(4)).add_prefix("x"),
        "numbers": numbers,
        "numbers with gaps": numbers.mask(random.random(numbers.shape) < 0.1),
        "numbers and categories": mixed,
        "with an ID and a time": mixed.assign(
            id=[f"c{k:08x}" for k in range(n)], time=pd.date_range("2020-01-01", periods=n, freq="97s")
        ),
        "with sentences": mixed.assign(note=[", ".join(row) for row in random.choice(words, (n, 12))]),
    }


def compare(name, head, body, peer, folder):
    """Print a file's row of the table, and say whether it meets the targets."""
    lines = body.splitlines(keepends=True)
    sizes = (body, body * 10) if len(body) < LARGEST_REPEATED else (b"".join(lines[: len(lines) // 10]), body)
    own, small, large = (folder / f"{k}{'.csv' if head else '.svm'}" for k in range(3))
    for path, content in zip((own, small, large), (body, *sizes), strict=True):
        path.write_bytes(head + content)
    ours, theirs = seconds(read_data, own), seconds(peer, own)
    growth = seconds(read_data, large, 2) / seconds(read_data, small), peak_bytes(large) / peak_bytes(small)
    figures = f"{ours:.3f} | {theirs:.3f} | {ours / theirs:.1f} | {growth[0]:.1f}× | {growth[1]:.1f}×"
    print(f"| {name} | {own.stat().st_size / 1e6:.1f} | {figures} |", flush=True)
    return ours <= MOST_RATIO * theirs + SETUP_SECONDS and max(growth) <= MOST_GROWTH


def one_row(name, frame):
    with warnings.catch_warnings(action="ignore"):
        model = PreparedModel(SVC()).fit(frame[:500], np.arange(len(frame[:500])) % 2)
        taken = seconds(model.features, frame[:1], 200)
    print(f"| {name} | {frame.shape[1]:,} | {1e3 * taken:.2f} |")
    return taken < MOST_ROW_SECONDS * max(1, frame.shape[1] / 100)  # pandas takes microseconds to hand over each column


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["svm", "csv", "row"], help="one of the tables")
    arguments, met = parser.parse_args(), []
    files = {path.name.split(".")[0]: path for path in sorted(arguments.folder.glob("*.train.csv*"))}
    heading = "\n| File | MB | Mercer, s | {}, s | Ratio | Time at 10× | Memory at 10× |"
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only in (None, "svm"):
            print(heading.format("scikit-learn"))
            for path in sorted(arguments.folder.glob("*.train.svm*")):
                met.append(compare(path.name.split(".")[0], b"", content_of(path), load_svmlight_file, Path(scratch)))
        if arguments.only in (None, "csv"):
            print(heading.format("pandas"))
            made = {name: frame.to_csv(index=False).encode() for name, frame in made_tables().items()}
            for name, content in ({name: content_of(path) for name, path in files.items()} | made).items():
                head, _, body = content.partition(b"\n")
                met.append(compare(name, head + b"\n", body, pd.read_csv, Path(scratch)))
    if arguments.only in (None, "row"):
        print("\n| Table | Columns | One row, ms |")
        frames = {name: pd.read_csv(path, nrows=500) for name, path in files.items()} | made_tables()
        met += [one_row(name, frame) for name, frame in frames.items()]
    raise SystemExit(not all(met))


if __name__ == "__main__":
    main()
