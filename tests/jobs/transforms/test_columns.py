"""`--select`, and merging sources whose columns or cameras are named or ordered differently."""

import json
from pathlib import Path

import numpy as np
import pytest

import epistore
from tests.support.recordings import random_episodes, write_robomimic
from tests.support.robots import write_lerobot

GROUPS = {"arm": {"start": 0, "end": 3}, "gripper": {"start": 3, "end": 4}}


def _all(store, name):
    return store.read([name], 0, store.steps)[name]


def _actions(episodes):
    return np.concatenate([episode["action"] for episode in episodes])


def _robot(name, episodes, columns="abcd", groups=None):
    root = write_lerobot(Path(name), episodes)
    info = json.loads((root / "meta/info.json").read_text())
    info["features"]["action"]["names"] = list(columns)
    (root / "meta/info.json").write_text(json.dumps(info))
    if groups:
        (root / "meta/modality.json").write_text(json.dumps({"action": groups}))
    return root


def _with_columns(episodes, columns):
    return [episode | {"action": episode["action"][:, columns]} for episode in episodes]


@pytest.mark.parametrize(
    ("items", "columns", "groups"),
    [
        ("3,0-1", [3, 0, 1], {"gripper": (0, 1), "arm": (1, 3)}),
        ("c, a", [2, 0], {}),
        ("gripper,arm", [3, 0, 1, 2], {"gripper": (0, 1), "arm": (1, 4)}),
    ],
)
@pytest.mark.parametrize("is_store", [False, True])
def test_by_number_name_and_group(stored, items, columns, groups, is_store):
    episodes = random_episodes()
    source = _robot("robot", episodes, groups=GROUPS)
    source = stored(source).path if is_store else source
    store = stored(source, select=f"action={items}")
    np.testing.assert_array_equal(_all(store, "action"), _actions(episodes)[:, columns], strict=True)
    assert store.fields["action"].columns == tuple("abcd"[column] for column in columns)
    assert {
        name: (g["start"], g["end"]) for name, g in store.metadata["modality"]["action"].items()
    } == groups
    assert f"action keeps {len(columns)} of 4 columns" in " ".join(store.manifest.notes)
    assert epistore.verify(store, against=source, workers=1).ok
    np.testing.assert_array_equal(_all(stored(store.path), "action"), _all(store, "action"))


def test_in_every_command_and_a_recipe_file(cli):
    episodes = random_episodes(camera=True)
    source = write_robomimic("a.hdf5", episodes)
    flags = "--select action=3,0 --select pos=1-2 --rotate 90 --flip vertical --resize 8x8 --fit pad"
    summary = cli("inspect", source, *flags.split(), "--save-config", "r.toml").text
    for words in ("action keeps 2 of 4", "obs/pos keeps 2 of 3", "by 90 degrees and flipped", "padded"):
        assert words in summary
    cli("export", source, "-o", "b.hdf5", "--to", "robomimic", "--config", "r.toml")
    cli("convert", "b.hdf5", "-o", "b.zarr")
    cli("convert", source, "-o", "a.zarr", *flags.split())
    for name in ("action", "obs/pos", "obs/front"):
        np.testing.assert_array_equal(
            _all(epistore.open("b.zarr"), name), _all(epistore.open("a.zarr"), name)
        )
    cli("fit-norm", source, "-o", "flags.json", "--for", "openpi", "--config", "r.toml")
    means = json.loads(Path("flags.json").read_text())["norm_stats"]["actions"]["mean"]
    assert means[:2] == pytest.approx(_actions(episodes)[:, [3, 0]].mean(0), abs=1e-6)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("action=4", "has columns 0-3"),
        ("action=2-1", "from low to high"),
        ("action=griper", "gripper"),
        ("action=a,0", "column 0 of action twice"),
        ("actoin=0", "action"),
        ("reward=0", "takes vectors"),
        ("0,1", "FIELD=LIST"),
    ],
)
def test_bad_selections(cli, entry, words):
    source = _robot("robot", random_episodes(), groups=GROUPS)
    error = cli("convert", source, "-o", "a.zarr", "--select", entry, status=2).err
    assert words in " ".join(error.split())
    assert not Path("a.zarr").exists()


@pytest.mark.parametrize("width", [4, 40])
@pytest.mark.parametrize("is_store", [False, True])
def test_columns_in_another_order_merge_by_the_advice(stored, width, is_store):
    rng = np.random.default_rng(0)
    first, second = (
        [e | {"action": rng.normal(size=(len(e["action"]), width))} for e in random_episodes(seed=seed)]
        for seed in (0, 1)
    )
    names, order = [f"j{n}" for n in range(width)], [*range(width - 2), width - 1, width - 2]
    sources = [
        _robot("a", first, names),
        _robot("b", _with_columns(second, order), [names[n] for n in order]),
    ]
    if is_store:
        sources = [stored(source).path for source in sources]
    with pytest.raises(epistore.DataError) as caught:
        stored(sources)
    assert "Mixture" not in str(caught.value)
    flag, entry = caught.value.flags
    assert flag == "--select"
    store = stored(sources, select=entry)
    np.testing.assert_array_equal(_all(store, "action"), _actions(first + second))
    assert epistore.verify(store, against=sources, workers=1).ok
    with pytest.raises(epistore.DataError, match="same fields"):
        stored(sources, select=f"action={width - 1}")


def test_groups_that_lie_differently_merge(stored):
    first, second = random_episodes(), random_episodes(seed=1)
    moved = {"gripper": {"start": 0, "end": 1}, "arm": {"start": 1, "end": 4}}
    sources = [
        _robot("a", first, groups=GROUPS),
        _robot("b", _with_columns(second, [3, 0, 1, 2]), "dabc", moved),
    ]
    store = stored(sources, select="action=arm,gripper", workers=2)
    np.testing.assert_array_equal(_all(store, "action"), _actions(first + second))
    assert store.metadata["modality"]["action"] == GROUPS


@pytest.mark.parametrize("is_store", [False, True])
def test_cameras_with_other_names_merge_by_the_advice(stored, is_store):
    first, second = random_episodes(camera=True), random_episodes(seed=1, camera=True)
    renamed = [{name.replace("front", "top"): rows for name, rows in e.items()} for e in second]
    sources = [write_robomimic("a.hdf5", first), write_robomimic("b.hdf5", renamed)]
    frames = np.concatenate([episode["obs/front"] for episode in first + second])
    if is_store:
        stores = [stored(source, images="jpeg") for source in sources]
        sources = [store.path for store in stores]
        frames = np.concatenate([_all(stores[0], "obs/front"), _all(stores[1], "obs/top")])
    with pytest.raises(epistore.DataError) as caught:
        stored(sources)
    assert caught.value.flags == ["--map", "obs/top=obs/front"]
    store = stored(sources, map="obs/top=obs/front", select="action=0")
    np.testing.assert_array_equal(_all(store, "obs/front"), frames)
    if is_store:
        assert store.read_jpeg("obs/front", 42, 84) == stores[1].read_jpeg("obs/top", 0, 42)
    assert epistore.verify(store, against=sources, workers=1).ok


def test_different_robots_point_to_mixture(stored):
    episodes = random_episodes()
    sources = [
        write_robomimic("a.hdf5", episodes),
        write_robomimic("b.hdf5", _with_columns(episodes, [0, 1])),
    ]
    with pytest.raises(epistore.DataError, match="Mixture"):
        stored(sources)
