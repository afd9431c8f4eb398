import io
import random
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from mercer.io import DataError, DataWarning, read_chunks, read_data
from mercer.io.data import libsvm, source
from mercer.io.data.libsvm import MAX_INDEX, read_libsvm, serials_and_kernel


def read(content, **options):
    return read_data(io.BytesIO(content), format="libsvm", **options)


def random_file(seed, rows=300, **options):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 40)) * 10.0 ** random.integers(-30, 30, (rows, 40))
    X = sparse.csr_matrix(X * (random.random(X.shape) < 0.2))
    stream = io.BytesIO()
    dump_svmlight_file(X, random.normal(size=rows), stream, **options)
    return stream.getvalue()


@pytest.mark.parametrize("block", [7, 1000, 1 << 18])
@pytest.mark.parametrize("options", [{"zero_based": False}, {"comment": "made here"}, {"query_id": np.arange(300)}])
def test_equals_scikit_learn_to_the_last_bit(monkeypatch, block, options):
    monkeypatch.setattr(source, "BLOCK_BYTES", block)
    content = random_file(block, **options)
    X, y = read(content.replace(b"\n", b"\r\n"))
    want_X, want_y = load_svmlight_file(io.BytesIO(content))
    np.testing.assert_array_equal(X.toarray(), want_X.toarray())
    np.testing.assert_array_equal(y, want_y)


@pytest.mark.parametrize(
    "content",
    [
        b"+1 1:2 3:.5\n-1\n2 2:-4e0",
        b"1 3:0.5 1:2\n-1\n2 2:-4\n",
        b"1 1: 2 3:\t 0.5\n-1\n2 qid: 7 2:  -4\n",
        b"1 1: 2 3:\t 0.5\n-1\n2 2:  -4\n",
        b"0x1 1: 0X2 3:0x1p-1\n-1\n2 2:-0x.8P+3\n",
        b"\xef\xbb\xbf1 1:2 3:0.5\r\n\r\n-1\r\n2 2:-4\r\n",
        b"1 1:2 3:0.5\r-1\r2 2:-4\r",
        b"# made by hand\n 1\t1:2  3:0.5 # one: two\n-1 # none\n   \n2 qid:7 2:-4 \n",
        "1\u00a01:2 +3:0.5 # café\n-1\n2 00000000000002:-4.\n".encode(),
        "1 1:2 3:0.5\n-1\n2 2:-4\n".encode("utf-16"),
    ],
)
def test_every_spelling_reads_alike(content):
    X, y = read_data(io.BytesIO(content))
    assert X.toarray().tolist() == [[2, 0, 0.5], [0, 0, 0], [0, -4, 0]]
    assert y.tolist() == [1, -1, 2]
    assert X.has_canonical_format


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"1 1:. 2:3", "line 3, column 3: the value '.' is not"),
        (b"1 1:0,25", "Use a decimal point"),
        (b"1 0.25 3", "line 3, column 3: expected index:value"),
        (b"1 1:1 2:nan", "line 3, column 7: the value 'nan'"),
        (b"1 1:1e999", "too large"),
        (b"1 1:1_0", "'1_0' is not"),
        (b"1 1: 2:3", "line 3, column 3: the value '2:3'"),
        (b"1 1: ", "line 3, column 3: the value ''"),
        (b"1 1 :2", "line 3, column 3: expected index:value"),
        (b"1 1:0x1p9999", "too large"),
        (b"1 1:2:3 4", "line 3, column 3"),
        (b"1 -1:2", "not a whole number"),
        (b"1 1.5:2", "not a whole number"),
        (b"1 2:1 1:1 2:5", "line 3: the index 2 appears twice"),
        (b"1:1 2:1", "Put a label first"),
        (b"1,2 1:1", "train with --multilabel"),
        (b"cat 1:1", "line 3, column 1: the label 'cat'"),
        (b"1 2147483647:1", "limit of 2,147,483,646"),
        (b"1 " + b"9" * 5000 + b":1", "above the limit"),
    ],
)
def test_errors_name_the_place_and_cause(line, message):
    with pytest.raises(DataError, match=message):
        read(b"1 1:1\n\n" + line + b"\n1 1:1\n")


def test_lines_are_counted_across_blocks(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 3)
    with pytest.raises(DataError, match="line 101,"):
        read(b"1 1:1\r\n" * 100 + b"1 x\r\n")


@pytest.mark.parametrize("piece", [2, 9, 100])
def test_a_long_line_read_in_pieces_is_the_same(monkeypatch, piece):
    content = random_file(0, rows=30, query_id=np.arange(30)) + b"# a: b c\n \n 3 9:1 2:5 # 4:1 x\n1\n"
    want_X, want_y = load_svmlight_file(io.BytesIO(content.replace(b"9:1 2:5", b"2:5 9:1")))
    monkeypatch.setattr(libsvm, "_PIECE_BYTES", piece)
    for text in (content, content.replace(b":", b":  ")):
        X, y = read(text)
        assert (want_X != X).nnz == 0 and y.tolist() == want_y.tolist()
    line = "1\u00a0" + "".join(f"{index}:1 " for index in range(1, 99))
    with pytest.raises(DataError, match=f"line 2, column {len(line) + 1}: the value 'x'"):
        read(f"1\n{line}99:x\n".encode())
    with pytest.raises(DataError, match="line 2: the index 1 appears twice"):
        read(f"1\n{line}1:1\n".encode())


@pytest.mark.parametrize("ending", [b"\n", b" 0:0x1\n"], ids=["regular", "irregular"])
def test_a_long_line_costs_little_more_than_its_text(ending):
    content = b"1" + b"".join(b" %d:1" % index for index in range(1, 1_000_001)) + ending
    tracemalloc.start()
    try:
        rows = read_libsvm(io.BytesIO(content))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert rows.largest_index == 1_000_000 and rows.values.all()
    assert peak < 10 * len(content)


def test_the_largest_index_costs_no_memory():
    X, _ = read(b"1 %d:3\n" % MAX_INDEX)
    assert X.shape == (1, MAX_INDEX)
    assert X.indices.tolist() == [MAX_INDEX - 1]


def test_index_base_and_width():
    assert read(b"1 0:5 2:6\n")[0].toarray().tolist() == [[5, 0, 6]]
    assert read(b"1 2:6\n", index_base=0, n_features=4)[0].toarray().tolist() == [[0, 0, 6, 0]]
    with pytest.warns(DataWarning, match="above 2 are ignored"):
        assert read(b"1 2:6 9:1\n", n_features=2)[0].toarray().tolist() == [[0, 6]]
    with pytest.raises(DataError, match="line 2: there is an index 0"):
        read(b"1 1:1\n1 0:5\n", index_base=1)


def test_precomputed_kernel():
    serials, K = serials_and_kernel(read_libsvm(io.BytesIO(b"1 0:2 1:4 2:6\n-1 0:? 2:18\n")))
    assert serials.tolist() == [2, 0]
    assert K.tolist() == [[4, 6], [0, 18]]
    with pytest.raises(DataError, match="too sparse"):
        serials_and_kernel(read_libsvm(io.BytesIO(b"1 0:1 2000000000:4\n")))


def test_chunks_add_up_to_the_file(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 500)
    monkeypatch.setattr(libsvm, "_CHUNK_ENTRIES", 200)
    content = random_file(0, zero_based=False)
    chunks = list(read_chunks(io.BytesIO(content), n_features=40))
    assert len(chunks) > 5
    X, y = read(content)
    assert (sparse.vstack([part for part, _ in chunks]) != X).nnz == 0
    np.testing.assert_array_equal(np.concatenate([part for _, part in chunks]), y)


def test_the_fast_parser_accepts_only_what_the_plain_one_does():
    rng = random.Random(0)
    pieces = [*"0123456789 \n\t::..-+e#", "qid:", " qid:3 ", " 7:", "1e400", "q", ""]
    accepted = 0
    for _ in range(6000):
        text = list("1 1:0.5 12:-3e2\n-1 qid:4 2:4\n2\n")
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text[at : at + rng.randint(0, 1)] = [rng.choice(pieces)]
        block = source.Lines(1, "".join(text).encode() + b"\n")
        if (fast := libsvm._parse_regular(block, "")) is not None:
            plain = libsvm._parse_words(block, "")
            for field in ("lines", "labels", "counts", "indices", "values"):
                assert getattr(fast, field).tolist() == getattr(plain, field).tolist(), block
            accepted += 1
    assert 500 < accepted < 5500


@pytest.mark.parametrize(("block", "piece"), [(7, 1 << 19), (1 << 18, 1 << 19), (1 << 18, 40)])
def test_a_multi_label_file_is_read_as_scikit_learn_reads_it(monkeypatch, block, piece):
    monkeypatch.setattr(source, "BLOCK_BYTES", block)
    monkeypatch.setattr(libsvm, "_PIECE_BYTES", piece)
    generator, stream = np.random.default_rng(0), io.BytesIO()
    dump_svmlight_file(generator.normal(size=(30, 5)), 1 * (generator.random((30, 4)) < 0.3), stream, multilabel=True)
    X, y = read_data(io.BytesIO(stream.getvalue()), multilabel=True)
    want_X, want_y = load_svmlight_file(io.BytesIO(stream.getvalue()), multilabel=True)
    assert (want_X != X).nnz == 0 and y.tolist() == want_y and () in want_y


def test_labels_as_people_write_them():
    content = b"# tags\r\n3,1\r\n2:0.5\r\n\r\n 3, 1.0,3\t1: 2 # two\r\n+2, qid:4 2:1\r\n"
    X, y = read_data(io.BytesIO(content), multilabel=True)
    assert y.tolist() == [(1, 3), (), (1, 3), (2,)] and X.toarray().tolist() == [[0, 0], [0, 0.5], [2, 0], [0, 1]]
    ((_, again),) = read_chunks(io.BytesIO(content), multilabel=True, n_features=2)
    assert again.tolist() == y.tolist()


@pytest.mark.parametrize("content", [b"1,3 2:1\n", b"1:1 2:1\n", b"1,3\n2 1:1\n", b"2:1\n1,3 2:1\n"])
def test_a_multi_label_file_names_the_option_that_reads_it(content):
    with pytest.raises(DataError, match=r"line 1.*--multilabel"):
        read_data(io.BytesIO(content))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"1 1:1\n1,-2 1:1\n", "line 2: the label '-2' is not a whole number"),
        (b"1 1:1\n0.5 1:1\n", "line 2: the label '0.5'"),
        (b"1 1:1\n1 3 1:1\n", "line 2: the label '1 3'.*commas"),
        (b"1 1:1\n1,3 2:x\n", "line 2, column 5: the value 'x'"),
        (b"1 1:1\n\n2:1 2:2\n", "line 3: the index 2 appears twice"),
        (b"a,b\n1,2\n", "is a table"),
    ],
)
def test_a_fault_in_a_multi_label_file_is_named_with_its_place(content, cause):
    with pytest.raises(DataError, match=cause):
        read_data(io.BytesIO(content), multilabel=True)
