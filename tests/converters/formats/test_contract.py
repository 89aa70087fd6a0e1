"""What every format must do. A format in the registry with no writer here fails."""

import pickle
import shutil
from functools import partial

import numpy as np
import pytest

import epistore
from epistore.converters import registry
from epistore.schemas.source import ScanContext
from tests.support.formats import OPTIONS, WRITERS
from tests.support.helpers import wait_for_helpers
from tests.support.recordings import assert_holds, tree_of


@pytest.fixture(params=list(registry.formats()))
def recording(request, tmp_path):
    (tmp_path / "in").mkdir()
    return request.param, *WRITERS[request.param](tmp_path / "in")


@pytest.fixture
def stored(stored, recording):
    return partial(stored, **OPTIONS.get(recording[0], {}))


@pytest.fixture
def convert(cli, recording):
    flags = [f"--{name}={value}" for name, value in OPTIONS.get(recording[0], {}).items()]
    return partial(cli, "convert", *flags)


def test_is_detected_and_converts_exactly(recording, stored):
    name, path, episodes = recording
    for source in (path, path.parent):
        store = stored(source)
        assert store.origins[0].format == name
        assert_holds(store, episodes)


def test_any_row_range_survives_pickling_and_closing(recording, tmp_path):
    name, path, _ = recording
    source = registry.named(name).scan(path, ScanContext(epistore.Recipe(**OPTIONS.get(name, {})), tmp_path))
    names, steps = list(source.fields), source.episodes.steps
    whole, copy = source.read(names, 0, steps), pickle.loads(pickle.dumps(source))
    for start, stop in np.sort(np.random.default_rng(0).integers(0, steps + 1, (12, 2))).tolist():
        for key, values in copy.read(names, start, stop).items():
            field = source.fields[key]
            assert (values.dtype, values.shape) == (field.numpy_dtype, (stop - start, *field.shape))
            np.testing.assert_array_equal(values, whole[key][start:stop])
        if start % 2:
            copy.close()
    source.close()
    copy.close()


def test_inspect_and_fit_norm_agree_on_source_and_store(recording, stored, cli):
    _, path, episodes = recording
    store = stored(path)
    direct, converted = (cli("inspect", p, "--json").json for p in (path, store.path))
    assert direct["episodes"] == converted["episodes"] == len(episodes)
    for name, field in direct["fields"].items():
        assert all(field[key] == converted["fields"][name][key] for key in ("dtype", "shape", "min", "max"))
    if "action" not in store.fields:
        assert "no numbers" in cli("fit-norm", path, status=2).err
        return
    fitted = cli("fit-norm", path).json["fields"]["action"]
    actions = np.concatenate([episode["action"] for episode in episodes]).astype(float)
    np.testing.assert_allclose(fitted["mean"], actions.mean(0), atol=1e-12)
    assert fitted == cli("fit-norm", store.path).json["fields"]["action"]


def test_drop_leaves_a_field_out_and_says_so(recording, convert):
    _, path, episodes = recording
    name = next(name for name in episodes[0] if name != "action")
    report = convert(path, "-o", "out.zarr", "--drop", name, "--json").json
    assert name in report["left_out"]
    assert name not in epistore.open("out.zarr").fields


def test_workers_do_not_change_the_store(recording, stored, monkeypatch, tmp_path):
    monkeypatch.setattr("epistore.jobs.convert.builder._WORTH_A_HELPER", 1)
    monkeypatch.setattr("epistore.store.arrays.spec.CHUNK_BYTES", 256)
    _, path, _ = recording
    helped = wait_for_helpers(monkeypatch, tmp_path)
    assert tree_of(stored(path, workers=1).path) == tree_of(stored(path, workers=2).path)
    assert any(module.startswith("epistore.jobs.convert") for module in helped)


def test_a_cut_off_file_is_an_error_that_names_it(recording, convert, tmp_path):
    _, path, _ = recording
    files = [path] if path.is_file() else sorted(p for p in path.rglob("*") if p.is_file())
    victim = max(files, key=lambda p: p.stat().st_size * (p.suffix != ".json"))
    victim.write_bytes(victim.read_bytes()[: victim.stat().st_size * 3 // 5])
    assert path.name in convert(path, "-o", "out.zarr", status=1).err
    assert sorted(p.name for p in tmp_path.iterdir()) == ["in"]


def test_the_source_is_left_alone(recording, stored, tmp_path):
    _, path, _ = recording
    shutil.copytree(path.parent, tmp_path / "before")
    stored(path)
    assert tree_of(path.parent) == tree_of(tmp_path / "before")
