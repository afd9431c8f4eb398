import re
from pathlib import Path

import numpy as np
import pytest
from libsvm_tools import libsvm, needs_libsvm, problem, write_problem, write_rows

import mercer
from mercer.cli.inputs import ExpectedColumns, read_batches
from mercer.cli.libsvm import predict, scale, train
from mercer.io.data.table import ReadOptions

TOOLS = {"train": train.main, "predict": predict.main, "scale": scale.main}


@pytest.fixture
def ours(capsys, tmp_path, monkeypatch):
    """Run a line such as `train -c 2 data` in a temporary folder. Returns its output and its messages."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        tool, *arguments = line.split()
        try:
            code = TOOLS[tool](arguments) or 0
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        assert code == status and "fault in Mercer" not in err, err
        return out, err

    return run


def figures(text):
    """Each `name = number` that a tool printed, but for its steps."""
    found = re.findall(r"([\w# ]+?) ?= ?(-?[\d.]+(?:e[+-]\d+)?)", text)
    return [(name.strip(), float(value)) for name, value in found if "#iter" not in name]


def assert_same_figures(a, b, tolerance=1e-3):
    assert figures(a) and [name for name, _ in figures(a)] == [name for name, _ in figures(b)]
    assert [v for _, v in figures(a)] == pytest.approx([v for _, v in figures(b)], rel=tolerance, abs=tolerance)


@needs_libsvm
@pytest.mark.parametrize("t", range(5))
@pytest.mark.parametrize("s", range(5))
def test_training_and_predicting_print_what_libsvm_does(s, t, ours, tmp_path):
    write_problem(tmp_path, s, t)
    shape = "-g 0.01 -r -0.1" if t == 3 else "-g 0.3 -r 1"
    flags = f"-s {s} -t {t} -d 2 {shape} -c 2 -n 0.43 -p 0.2 -e 1e-8 -m 10 -h 0"
    assert_same_figures(ours(f"train {flags} train ours")[0], libsvm(f"train {flags} train theirs"))
    printed = libsvm("predict test theirs expected")
    for model in ("ours", "theirs"):
        assert_same_figures(ours(f"predict test {model} out")[0], printed)
        np.testing.assert_allclose(np.loadtxt("out"), np.loadtxt("expected"), atol=1e-3 if model == "ours" else 1e-11)
    assert_same_figures(libsvm("predict test ours out"), printed)


@needs_libsvm
@pytest.mark.parametrize("labels", [(-1, 1), (1, -1), (0, 1), (4, 2)])
def test_weights_default_gamma_and_the_order_of_labels(labels, ours, tmp_path):
    X, y, _, _ = problem(0, classes=2)
    write_rows(tmp_path / "data", X, np.where(y == y[0], *labels))
    flags = f"-e 1e-8 -g 0 -w{labels[0]} 2 -w{labels[0]} 2.5 -w{labels[1]:+} 0.5"
    assert_same_figures(ours(f"train {flags} data ours")[0], libsvm(f"train {flags} data theirs"))
    first, second = (re.findall("(?:gamma|label|nr_sv).*", Path(name).read_text()) for name in ("ours", "theirs"))
    assert first == second


@needs_libsvm
@pytest.mark.parametrize(("s", "t", "folds"), [(0, 2, 5), (1, 0, 3), (2, 2, 4), (3, 2, 7), (4, 4, 2), (0, 4, 99)])
def test_cross_validation_has_libsvms_folds(s, t, folds, ours, tmp_path):
    write_problem(tmp_path, s, t)
    line = f"train -q -e 1e-8 -s {s} -t {t} -v {folds} train"
    assert_same_figures(ours(line)[0], libsvm(line), 1e-4)
    assert not (tmp_path / "train.model").exists()


@needs_libsvm
@pytest.mark.parametrize("flags", ["-v 3", "-s 1 -v 2", "-s 2 -v 2", "-s 3 -v 3", "-s 4 -t 1 -r 1 -v 2", "-v 45"])
def test_cross_validation_prints_each_fit_as_libsvm_does(flags, ours, tmp_path):
    X, y, _, _ = problem(3 if "-s 3" in flags or "-s 4" in flags else 0, n=48)  # so 45 folds leave some empty
    write_rows(tmp_path / "data", X, y)
    line = f"train -e 1e-8 -n 0.43 {flags} data"
    assert_same_figures(ours(line)[0], libsvm(line))
    assert ours(f"{line} -q")[0] == "".join(re.findall("Cross.*\n", ours(line)[0]))


@needs_libsvm
@pytest.mark.parametrize("flags", ["", "-v 2"])
def test_a_regressors_probabilities_print_their_folds(flags, ours, tmp_path):
    write_problem(tmp_path, 3, 2)
    line = f"train -s 3 -b 1 -e 1e-8 {flags} train"
    first, second = ours(line)[0], libsvm(line)
    for name in ("obj", "sigma"):  # older versions of LIBSVM fit the folds first
        got, expected = (sorted(value for key, value in figures(text) if key == name) for text in (first, second))
        assert expected and got == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("sizes", "nu"), [((7, 13), 0.7), ((13, 7, 9), 0.68), ((2, 6), 0.5)])
def test_nu_is_checked_on_the_whole_file_and_not_on_folds(sizes, nu, ours, tmp_path):
    y = np.repeat(np.arange(len(sizes)), sizes)
    write_rows(tmp_path / "data", (10 * y + np.linspace(0, 0.1, len(y)))[:, None], y)
    for flags in ("-v 5", "-v 99", "-v 3 -b 1"):
        accuracy = figures(ours(f"train -q -s 1 -g 0.1 -n {nu} {flags} data")[0])[0][1]
        assert accuracy == 100 or "-b" in flags
    assert "infeasible" in ours(f"train -s 1 -n {nu + 0.03} -v 5 data", status=1)[1]


@needs_libsvm
@pytest.mark.parametrize(
    "flags",
    [
        "-t 0 -g -1 -d -2 -r inf",
        "-t 4 -g nan",
        "-t 2 -d -1 -r nan",
        "-t 3 -d -1 -g 0.01 -r -0.1",
        "-n nan -p -1",
        "-w9 -1",
        "-s 1 -c nan -w3 -1",
    ],
)
def test_a_constant_that_is_not_used_is_not_checked(flags, ours, tmp_path):
    write_problem(tmp_path, 0, 4 if "-t 4" in flags else 2)
    assert_same_figures(ours(f"train -e 1e-8 {flags} train ours")[0], libsvm(f"train -e 1e-8 {flags} train theirs"))


@needs_libsvm
@pytest.mark.parametrize("flags", ["-w5 0", "-w5 0 -w-2 0", "-w3 0 -w-2 0 -t 4", "-w3 0 -w5 0 -w-2 0"])
@pytest.mark.parametrize("classes", [2, 3])
def test_classes_of_weight_0_lose_as_in_libsvm(flags, classes, ours, tmp_path):
    write_problem(tmp_path, 0, 4 if "-t 4" in flags else 2, classes)
    printed, expected = ours(f"train -e 1e-8 {flags} train ours")[0], libsvm(f"train -e 1e-8 {flags} train theirs")
    assert re.findall("nu =|.*nSV.*", printed) == re.findall("nu =|.*nSV.*", expected)
    libsvm("predict test theirs expected")
    for run, model in ((ours, "ours"), (ours, "theirs"), (libsvm, "ours")):
        run(f"predict test {model} out")
        assert Path("out").read_text() == Path("expected").read_text()
    assert ours(f"train -q -v 3 {flags} train")[0] == libsvm(f"train -q -v 3 {flags} train")


@needs_libsvm
@pytest.mark.parametrize("flags", ["-b 0", "-b 1", "-b 1 -s 1 -t 1 -r 0.5", "-b 1 -t 4"])
def test_a_classifier_of_one_class_is_libsvms(flags, ours):
    Path("data").write_text("3 0:1 1:1 2:2\n3 0:2 1:2 2:4\n")
    ours(f"train {flags} data ours")
    libsvm(f"train {flags} data theirs")
    mercer.save(mercer.load("theirs"), "saved")
    mercer.io.save_libsvm(mercer.load("saved"), "copy")
    assert Path("ours").read_text() == Path("copy").read_text() == Path("theirs").read_text()
    for flag in {"-b 0", flags[:4]}:
        assert ours(f"predict {flag} data theirs out")[0] == libsvm(f"predict {flag} data theirs expected")
        assert Path("out").read_text() == Path("expected").read_text()
    if flags == "-b 0":
        assert "no probabilities" in ours("predict -b 1 data ours out", status=1)[1]


@needs_libsvm
def test_a_precomputed_test_row_may_have_any_serial(ours, tmp_path):
    _, _, Z, truth = write_problem(tmp_path, 0, 4)
    write_rows(tmp_path / "test", Z, truth, np.resize([-1, 0, 0.5, 1e300], len(Z)))
    libsvm("train -t 4 train model")
    assert ours("predict test model out")[0] == libsvm("predict test model expected")
    assert Path("out").read_text() == Path("expected").read_text()
    model = mercer.load("model")
    (batch,) = read_batches("test", ExpectedColumns.of(model), ReadOptions())  # as `mercer predict` reads them
    assert model.predict(batch.X).tolist() == np.loadtxt("expected").tolist()


@needs_libsvm
def test_blanks_after_colons_and_hexadecimal_numbers(ours):
    Path("data").write_text("1 1: 1 2:\t0x1.8p1\n1 1:  2\n-1 1: -1 2: 1\n-0x1 2: -2\n")
    assert_same_figures(ours("train -e 1e-8 data ours")[0], libsvm("train -e 1e-8 data theirs"))
    assert ours("predict data theirs out")[0] == libsvm("predict data theirs out")
    assert ours("scale data")[0] == libsvm("scale data")


@needs_libsvm
def test_probabilities_are_written_as_libsvm_does(ours, tmp_path):
    write_problem(tmp_path, 0, 2, classes=2)
    ours("train -b 1 train model")
    for flag in ("-b 0", "-b 1"):
        assert ours(f"predict {flag} test model out")[0] == libsvm(f"predict {flag} test model expected")
        assert Path("out").read_text() == Path("expected").read_text()
    write_problem(tmp_path, 3, 2)
    line = "train -s 3 -b 1 -e 1e-8 train model"
    assert figures(ours(line)[0])[-1] == ("sigma", pytest.approx(dict(figures(libsvm(line)))["sigma"], rel=1e-4))
    assert ours("predict -b 1 test model out")[0] == libsvm("predict -b 1 test model expected")


@needs_libsvm
def test_a_one_class_model_keeps_repeated_boundary_rows_inside(ours, tmp_path):
    X = np.random.default_rng(0).normal(size=(20, 3)).repeat(10, axis=0) / 3 + 1000
    write_rows(tmp_path / "data", X, np.ones(len(X), int))
    ours("train -s 2 -n 0.12 data model")
    assert ours("predict data model out")[0] == libsvm("predict data model expected")
    assert np.mean(np.loadtxt("expected") < 0) <= 0.12


def test_one_class_probabilities_rise_by_tenths_through_the_training_rows(ours, tmp_path):
    X = write_problem(tmp_path, 2, 2)[0]
    ours("train -s 2 -b 1 train model")
    ours("predict -b 1 train model out")
    assert Path("out").read_text().startswith("label normal outlier\n")
    table = np.loadtxt("out", skiprows=1)[mercer.load("model").decision_function(X).argsort()]
    assert (np.diff(table[:, 1]) >= 0).all() and np.allclose(table[:, 1] + table[:, 2], 1)
    assert set(table[:, 1]) == {0.001, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.999}


@needs_libsvm
def test_odd_files_that_libsvm_takes(ours, tmp_path):
    Path("one").write_text("3 1:1\n3 1:2\n")
    Path("zero").write_text("1 0:1 2:1\n2 0:-1\n1 0:2\n2 1:1\n")
    Path("test").write_text("3 0:1 1:1\n1 0:2 900000000:0.5\n2\n1 0:1 2:1 5:3\n")
    for data in ("one", "zero"):
        ours(f"train -e 1e-8 {data} ours")
        libsvm(f"train -e 1e-8 {data} theirs")
        libsvm("predict test theirs expected")
        for run in (ours, libsvm):
            for model in ("ours", "theirs"):
                run(f"predict test {model} out")
                assert Path("out").read_text() == Path("expected").read_text()


def test_a_precomputed_kernels_rows_may_come_in_any_order(ours, tmp_path):
    X, y, Z, _ = write_problem(tmp_path, 3, 4)
    order = np.random.default_rng(0).permutation(len(y))[:70]
    write_rows(tmp_path / "some", X[order], y[order], order + 1)
    ours("train -s 3 -t 4 some model")
    expected = mercer.SVR(kernel="precomputed").fit(X[np.ix_(order, order)], y[order]).predict(Z[:, order])
    np.testing.assert_allclose(mercer.load("model").predict(Z), expected)


def test_the_default_model_name_and_quiet(ours, tmp_path):
    (tmp_path / "data").mkdir()
    write_problem(tmp_path / "data", 0, 2)
    assert ours("train -q data/train") == ours("predict -q data/test train.model out") == ("", "")
    assert len(np.loadtxt("out")) == 90


@needs_libsvm
@pytest.mark.parametrize("flags", ["", "-l 0", "-l -3 -u 0.5 -y 0 1"])
def test_scaling_is_libsvms_byte_for_byte(flags, ours, tmp_path, monkeypatch):
    monkeypatch.setattr(scale, "_BLOCK_ENTRIES", 40)
    X, y, Z, truth = problem(3)
    write_rows(tmp_path / "train", np.c_[X, np.zeros(90), np.full(90, 2), abs(X[:, 0])], y)
    write_rows(tmp_path / "test", np.c_[3 * Z, Z[:, :2]], truth)
    assert ours(f"scale {flags} -s ours train")[0] == libsvm(f"scale {flags} -s theirs train")
    assert Path("ours").read_text() == Path("theirs").read_text()
    out, err = ours("scale -r theirs test")
    assert out == libsvm("scale -r ours test") and "no range for the features 5, 6" in err


@needs_libsvm
@pytest.mark.parametrize("flags", ["", "-l 0 -y 0 1"])
@pytest.mark.parametrize("test", ["1 0:1 1:1\n2 0:4 1:2\n3 0:2\n", "1 0:2\n2 1:2\n3 0:5\n1 0:3\n", "1 0:2\n2 1:2\n"])
def test_the_index_0_is_scaled_as_libsvms_range_file_means(flags, test, ours):
    Path("train").write_text("1 0:1 1:1\n3 0:9 1:5\n")
    Path("test").write_text(test)
    libsvm(f"scale {flags} -s theirs train")
    out, err = ours("scale -r theirs test")
    assert out == libsvm("scale -r theirs test") and "no range for the index 0" in err


def test_the_index_0_keeps_a_range_that_was_saved_for_it(ours):
    Path("train").write_text("1 0:1\n3 0:9\n")
    Path("test").write_text("1 0:3\n1 0:7\n")
    ours("scale -s ranges train")
    assert ours("scale -r ranges test") == ("1 0:-0.5 \n1 0:0.5 \n", "")


def test_scaling_by_hand_with_a_huge_index(ours):
    Path("data").write_text("1 1:2 2000000000:4\n# note\n-1 1:6\n2 1:3 2000000000:1\n")
    assert ours("scale -l 0 data") == ("1 2000000000:1 \n-1 1:1 \n2 1:0.25 2000000000:0.25 \n", "")


def test_any_range_file_gives_rows_or_a_clear_error(ours):
    Path("data").write_text("1 1:2 2:4\n-1 1:6\n")
    sound, random = b"y\n0 1\n-1 1\nx\n-1 1\n1 2 6\n2 0 4\n", np.random.default_rng(0)
    for _ in range(400):
        content, at = bytearray(sound), random.integers(len(sound))
        content[at : at + random.integers(4)] = random.choice([b"", b"\n", b" ", b"nan", b"e999", b"\xff", b"-", b"."])
        Path("ranges").write_bytes(content)
        try:
            assert ours("scale -r ranges data")[0].count("\n") == 2
        except AssertionError as refusal:
            assert re.match("error: (ranges|data)", str(refusal))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train -x 1 good", "no flag '-x'"),
        ("train -c10 good", "no flag '-c10'"),
        ("train -c ten good", "-c must be followed by a number"),
        ("train -c 0 good", "'C' parameter"),
        ("train -g -1 good", "-g must be followed by a number, 0 or more"),
        ("train -t 0 -g x good", "-g must be followed by a number"),
        ("train -t 1 -d -1 good", "-d must be followed by a whole number, 0 or more"),
        ("train -t 3 -r nan good", "-r must be followed by a finite number"),
        ("train -w1 -1 good", "-w1 must be followed by a weight"),
        ("train -s 1 -n nan good", "'nu' parameter"),
        ("train -s 5 good", "0, 1, 2, 3 or 4"),
        ("train -v 1 good", "2 or more"),
        ("train -w 2 good", "label attached"),
        ("train good -g", "-g must be followed"),
        ("train good good", "also an input"),
        ("train absent", "absent: No such file"),
        ("train fractions", "fractions, line 2: the class 1.5"),
        ("train -t 4 good", "0:serial"),
        ("train -s 3 -t 4 fractions", "fractions, line 1: with -t 4"),
        ("train dense", "dense, line 1"),
        ("predict good good.model", "Usage: mercer-svm-predict"),
        ("predict -b 1 good good.model out", "no probabilities"),
        ("predict dense good.model out", "dense, line 1"),
        ("predict good.model good out", "not a LIBSVM model"),
        ("scale -l 1 -u 1 good", "lower limit"),
        ("scale -s a -r b good", "not both"),
        ("scale -r good good", "not a file of ranges"),
        ("scale dense", "dense, line 1"),
    ],
)
def test_a_mistake_exits_with_1_names_its_cause_and_writes_nothing(line, cause, ours, tmp_path):
    for name, text in {"good": "1 1:1\n-1 1:2\n", "fractions": "1 0:1.5 2:1\n1.5 1:2\n", "dense": "1 0.5 2\n"}.items():
        Path(name).write_text(text)
    ours("train good")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    out, err = ours(line, status=1)
    assert cause in err and not out
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("tool", TOOLS)
def test_help_lists_every_flag(tool, ours):
    text = ours(f"{tool} --help")[0]
    assert text == ours(tool, status=1)[0] and all(f"\n  {flag}" in text for flag in TOOLS[tool].flags)


@pytest.mark.parametrize(
    "line",
    ["train data out", "predict data model out", "predict -b 1 data model out", "scale -y 0 1 -s out data"],
)
def test_an_output_replaces_only_its_own_kind(ours, line):
    Path("data").write_text(rows := "".join(f"{k % 2} 1:{k % 2 + k / 40}\n" for k in range(20)))
    ours("train -b 1 data model")
    Path("out").touch()
    for _ in range(2):
        ours(line)
    for content in [rows, "x\n1\n2\n", *([] if line.startswith("train") else [Path("model").read_text()])]:
        Path("out").write_text(content)
        assert "out is not a" in ours(line, 1)[1] and Path("out").read_text() == content
