"""Formats that are not read are named, and other files' contents are shown."""

import io
import json
import pickle
import sqlite3
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table steps (action real)")
    data = connection.serialize()
    connection.close()
    return data


def matlab_hdf5():
    with h5py.File("matlab", "w", userblock_size=512) as file:
        file["x"] = np.zeros((3, 9))
    return b"MATLAB 7.3 MAT-file".ljust(512) + Path("matlab").read_bytes()[512:]


WEIGHTS = {"fc.weight": np.zeros((4, 3)), "fc.bias": np.zeros(4)}
FILES = {
    "train.tfrecord-00000-of-00002": ("TFRecord", lambda: bytes(range(1, 99))),
    "run.db3": ("SQLite", database),
    "steps.db": ("SQLite", database),
    "old.mat": ("MATLAB", lambda: b"MATLAB 5.0 MAT-file, Platform: GLNXA64".ljust(200, b"\0")),
    "new.mat": ("MATLAB", matlab_hdf5),
    "steps.xlsx": ("Excel", lambda: zipped({"xl/workbook.xml": "<workbook/>"})),
    "renamed.csv": ("Excel", lambda: zipped({"xl/workbook.xml": "<workbook/>"})),
    "part.lance": ("Lance", lambda: b"\1\0\0\0\0LANC"),
    "Expert.demo": ("Unity", lambda: b"\x15\x08\x01\x12\0\0\0\0"),
    "model.safetensors": ("safetensors", lambda: (8).to_bytes(8, "little") + b'{"w":{}}'),
    "model.pt": ("checkpoint", lambda: pickle.dumps(WEIGHTS)),
    "logs.zip": ("ZIP archive", lambda: zipped({"a.csv": "obs,action"})),
    "arrays.zip": ("ZIP archive", lambda: zipped({"a.npz": zipped({"x.npy": ""})})),
    "ppo.zip": ("Stable-Baselines3", lambda: zipped({"data": '{"policy_class": {}}'})),
}


@pytest.mark.parametrize("in_folder", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_a_format_that_is_not_read_is_named(cli, name, in_folder):
    word, content = FILES[name]
    path = Path("data", name)
    path.parent.mkdir()
    path.write_bytes(content())
    error = cli("convert", "data" if in_folder else path, "-o", "o", "--json", status=1).json["error"]
    assert word in error["message"]
    assert "does not read" in error["message"]
    assert (error["file"], error["try"]) == (str(path), [])


def test_a_model_beside_a_recording_does_not_stop_it(stored):
    Path("data").mkdir()
    Path("data/model.pt").write_bytes(pickle.dumps(WEIGHTS))
    np.savez("data/log.npz", obs=np.ones((5, 3)), action=np.ones((5, 2)))
    assert len(stored("data")) == 1


@pytest.mark.parametrize("name", ["a.h5", "a.npz", "a.pkl", "a.json"])
def test_inspect_shows_what_a_file_without_episodes_holds(cli, name):
    grid = np.zeros((17, 3))
    with h5py.File("a.h5", "w") as file:
        file["calibration"] = grid
    np.savez("a.npz", calibration=grid)
    Path("a.pkl").write_bytes(pickle.dumps({"calibration": grid}))
    Path("a.json").write_text(json.dumps({"calibration": grid.tolist()}))
    lines = cli("inspect", name, status=1).err.splitlines()
    assert any("calibration" in line and "[17, 3]" in line for line in lines), lines
