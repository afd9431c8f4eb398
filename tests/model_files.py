"""Model files in memory, and ways to change one while its checksums stay sound."""

import io
import json
import zipfile

import numpy as np

import mercer


def content(model):
    stream = io.BytesIO()
    mercer.save(model, stream)
    return stream.getvalue()


def reloaded(model):
    return mercer.load(io.BytesIO(content(model)))


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def members(model):
    return unzipped(content(model))


def zipped(files, method=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    stream.seek(0)
    return stream


def npy(array, **options):
    stream = io.BytesIO()
    np.save(stream, array, **options)
    return stream.getvalue()


def edited(model, edit):
    """The model's file with sound checksums, after `edit(document)`."""
    files = members(model)
    document = json.loads(files["model.json"])
    edit(document)
    return zipped(files | {"model.json": json.dumps(document)})
