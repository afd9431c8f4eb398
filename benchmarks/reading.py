"""Time `io.read_data` beside scikit-learn's LIBSVM loader and pandas, and at ten times the size.

    python benchmarks/reading.py FOLDER

Every `*.train.svm*` and `*.train.csv*` file in FOLDER is read, uncompressed, from a temporary folder.
"""

import argparse
import tempfile
import time
import tracemalloc
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_svmlight_file

from mercer.io import read_data
from mercer.io.data.source import open_source


def seconds(read, path, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        read(path)
        times.append(time.perf_counter() - start)
    return min(times)


def peak_megabytes(path):
    tracemalloc.start()
    read_data(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def unpacked(path, folder, copies=1):
    with open_source(path) as source:
        target = folder / f"{copies}{source.suffix}"
        target.write_bytes((b"".join(source.blocks).rstrip() + b"\n") * copies)
    return target


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["svm", "csv"], help="one kind of file")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only != "csv":
            print("| File | MB | Mercer, s | scikit-learn, s | Speed-up | Time at 10× | Memory at 10× |")
            for path in sorted(arguments.folder.glob("*.train.svm*")):
                one, ten = unpacked(path, Path(scratch)), unpacked(path, Path(scratch), 10)
                ours, theirs = seconds(read_data, one), seconds(load_svmlight_file, one)
                print(
                    f"| {path.name.split('.')[0]} | {one.stat().st_size / 1e6:.1f} | {ours:.3f} "
                    f"| {theirs:.3f} | {theirs / ours:.1f} | {seconds(read_data, ten, 2) / ours:.1f}× "
                    f"| {peak_megabytes(ten) / peak_megabytes(one):.1f}× |"
                )
        if arguments.only != "svm":
            print("\n| File | MB | Mercer, s | pandas, s |")
            for path in sorted(arguments.folder.glob("*.train.csv*")):
                one = unpacked(path, Path(scratch))
                print(
                    f"| {path.name.split('.')[0]} | {one.stat().st_size / 1e6:.1f} "
                    f"| {seconds(read_data, one, 2):.3f} | {seconds(pd.read_csv, one, 2):.3f} |"
                )


if __name__ == "__main__":
    main()
