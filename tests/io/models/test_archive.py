import io
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from model_files import content, edited, members, reloaded, zipped
from model_zoo import X, fitted

import mercer
from mercer import kernels
from mercer.io import ModelFileError
from mercer.io.models import archive

# The child may take 200 MB more than it has once it is ready, and five seconds of processor time.
CHILD = """
import resource, sys, time, mercer
from mercer.io import ModelFileError, load
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 200_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 5,) * 2)
for path in sys.argv[1:]:
    try:
        load(path)
        print("loaded")
    except ModelFileError as error:
        print(error)
"""


def nested(levels):
    """A sound file that nests this deeply, by lists in a parameter that is never read."""
    files = members(fitted("svc"))
    lists = "[" * (levels - 3) + '"\\"[{"' + "]" * (levels - 3)  # brackets in a string do not count
    text = files["model.json"].decode().replace('"random_state":null', f'"random_state":{lists}')
    return zipped(files | {"model.json": text})


def padded(length):
    """A sound file whose document is this long."""
    files = members(fitted("svc"))
    return zipped(files | {"model.json": files["model.json"].ljust(length)}, zipfile.ZIP_DEFLATED)


def with_zeros(total):
    """A file of this many bytes unpacked, nearly all of them in an array that the model names."""
    files, stream = members(fitted("svc")), io.BytesIO()
    del files["arrays/0.npy"]
    size = total - sum(map(len, files.values())) - 128
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zip_file:
        for name, data in files.items():
            zip_file.writestr(name, data)
        with zip_file.open("arrays/0.npy", "w") as member:
            np.lib.format.write_array_header_1_0(member, {"descr": "|u1", "fortran_order": False, "shape": (size,)})
            for start in range(0, size, 1 << 22):
                member.write(bytes(min(1 << 22, size - start)))
    return stream


def endless(document):
    everything = {"type": "range", "start": 0, "stop": 10**10, "step": 1}
    document["model"]["state"]["shape_fit"]["items"] = everything


@pytest.mark.skipif(sys.platform != "linux", reason="caps the child's memory as Linux does")
def test_the_smallest_file_past_each_limit_is_refused_in_little_time_and_memory(tmp_path):
    cases = [
        (nested(700), "loaded"),
        (nested(701), "at most 700 levels"),
        (padded(20_000_000), "loaded"),
        (padded(20_000_001), "The limit is 20 MB"),
        (with_zeros(500_000_001), "The limit is 500 MB"),
        (zipped(members(fitted("svc")), zipfile.ZIP_BZIP2), "other than deflate"),
        (edited(fitted("svc"), endless), "not a list"),
    ]
    paths = [tmp_path / str(number) for number in range(len(cases))]
    for path, (stream, _) in zip(paths, cases, strict=True):
        path.write_bytes(stream.getvalue())
    done = subprocess.run([sys.executable, "-c", CHILD, *paths], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    for line, (_, wanted) in zip(done.stdout.splitlines(), cases, strict=True):
        assert wanted in line


def test_a_long_sum_of_kernels_comes_back_and_one_past_the_limit_is_not_saved(tmp_path):
    terms = [kernels.Gaussian(1 + number) for number in range(400)]
    assert content(reloaded(sum(terms[:340]))) == content(sum(terms[:340]))
    for kernel in (sum(terms), sum(terms * 5)):
        with pytest.raises(ModelFileError, match="nested too deeply"):
            mercer.save(kernel, tmp_path / "kernel")
    assert not list(tmp_path.iterdir())
    grouped = sum(map(sum, np.reshape(terms, (20, 20))))
    assert (reloaded(grouped)(X[:3]) == grouped(X[:3])).all()


def test_what_is_saved_is_within_the_limits_however_well_it_would_pack(monkeypatch):
    for name in ("TOTAL_BYTES", "DOCUMENT_BYTES"):
        monkeypatch.setattr(archive, name, 100_000)
    zeros = kernels.Expansion(kernels.Gaussian(), np.zeros((2, 200_000), order="F"), np.ones(2))
    blanks = kernels.Expansion(kernels.Spectrum(), [" " * 2_000_000], np.ones(1))
    for f in (zeros, blanks):
        assert np.array_equal(reloaded(f).centers, f.centers)
        with pytest.raises(ModelFileError, match="zip it again without compression"):
            mercer.load(zipped(members(f), zipfile.ZIP_DEFLATED))
    pixels = np.random.default_rng(0).integers(2, size=(50, 2000)).astype(float)
    saved = content(kernels.Expansion(kernels.Gaussian(), pixels, np.ones(50)))
    assert len(saved) < pixels.nbytes / 10
