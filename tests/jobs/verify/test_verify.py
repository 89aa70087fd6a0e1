import h5py
import numpy as np
import polars as pl
import pytest

import epistore
from tests.support.formats import OPTIONS, WRITERS
from tests.support.motions import sound_episodes
from tests.support.recordings import write_robomimic


@pytest.fixture
def source():
    episodes = [e | {"obs/depth": e["obs/front"][..., 0].astype(np.uint16)} for e in sound_episodes(3, 12)]
    episodes[1]["next_obs/pos"][3] = 0
    return write_robomimic("a.hdf5", episodes, {"train": [0, 2]})


def test_one_flipped_bit_in_any_file_fails(stored, source):
    store, rng = stored(source, images="jpeg", gamma=0.9), np.random.default_rng(0)
    epistore.fit_norm(store, save="more", horizon=3)
    assert epistore.verify(store, source).ok
    for path in sorted(
        path for path in store.path.rglob("*") if path.is_file() and path.parent != store.path
    ):
        data, name = bytearray(sound := path.read_bytes()), str(path.relative_to(store.path))
        data[rng.integers(len(data))] ^= 1 << rng.integers(8)
        path.write_bytes(data)
        assert name in " ".join(finding.message for finding in epistore.verify(store).findings)
        path.write_bytes(sound)


def test_all_damage_is_named(cli, stored, source):
    root = stored(source).path
    (root / "data/action/c.0.0").unlink()
    (root / "data/reward/c.0").write_bytes(b"")
    (root / "zarr.json").write_text((root / "zarr.json").read_text().replace('"gamma": 1.0', '"gamma": 0.0'))
    report = cli("verify", root, "--json", status=1).json
    assert [(f.get("field"), f["message"]) for f in report["findings"]] == [
        (None, "zarr.json fails its checksum."),
        ("action", "data/action/c.0.0 is missing."),
        ("reward", "data/reward/c.0 has 0 bytes, but 288 were written."),
    ]


@pytest.mark.parametrize(
    ("function", "wrong", "kind"),
    [
        ("jobs.convert.derived.return_to_go", lambda rewards, *_: rewards.astype(float), "returns"),
        (
            "prep.sampling.windows.WindowIndex.table",
            lambda _, start, stop: np.zeros((stop - start, 4), int),
            "windows",
        ),
        ("prep.statistics.accumulator.quantiles", lambda *_: np.zeros(5), "statistics"),
        ("jobs.transforms.episodes.splits.split_episodes", lambda *_: {}, None),
    ],
)
def test_what_was_computed_wrongly_is_found(stored, source, monkeypatch, function, wrong, kind):
    with monkeypatch.context() as patch:
        patch.setattr(f"epistore.{function}", wrong)
        store = stored(source, val_ratio=0.3)
    assert {finding.kind for finding in epistore.verify(store, source).findings} == {kind or "differs"}


@pytest.mark.parametrize(
    ("array", "change", "field"),
    [("actions", 1e-15, "action"), ("next_obs/pos", 1, "next_obs/pos"), ("obs/front", 3, "obs/front")],
)
def test_a_changed_source_is_found_by_its_step(cli, stored, source, array, change, field):
    path = stored(source, images="jpeg").path
    assert 0 < cli("verify", path, "--against", source, "--json").json["image_errors"]["obs/front"] < 1
    with h5py.File(source, "r+") as file:
        file[f"data/demo_1/{array}"][7] += change
    (finding,) = cli("verify", path, "--against", source, "--json", status=1).json["findings"]
    assert (finding["field"], finding["episode_name"], finding["step"]) == (field, "demo_1", 7)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_equals_its_store_and_that_its_copy(stored, tmp_path, name):
    path, _ = WRITERS[name](tmp_path)
    store = stored(path, **OPTIONS.get(name, {}))
    assert epistore.verify(store, path).checked[-1] == "sources"
    assert epistore.verify(store, path).findings == epistore.verify(stored(store), store).findings == []


def test_a_data_frame_can_be_the_source():
    steps = np.arange(20.0)
    frame = pl.DataFrame({"obs_0": steps, "action_0": -steps})
    epistore.convert(frame, "a.zarr")
    assert epistore.verify("a.zarr", against=frame).ok
    assert not epistore.verify("a.zarr", against=frame.reverse()).ok
