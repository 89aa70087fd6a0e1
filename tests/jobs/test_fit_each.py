"""`fit-norm --each` gives every dataset what it would get alone."""

import json
from pathlib import Path

import numpy as np
import pytest

import epistore


@pytest.fixture(autouse=True)
def _stores(_own_folder):
    for name, width, level in (("a", 2, 0), ("b", 2, 10), ("wide", 3, 5)):
        rows = level + np.arange(5.0 * width).reshape(5, width)
        epistore.convert(
            [{"obs": {"state": rows}, "action": rows}], f"{name}.zarr", workers=1, pred_horizon=8
        )


@pytest.mark.parametrize("trainer", ["native", "octo", "openvla"])
def test_one_file_has_an_entry_for_each(cli, trainer):
    cli("fit-norm", "a.zarr", "wide.zarr", "--each", "--for", trainer, "-o", "all.json")
    alone = {name: cli("fit-norm", f"{name}.zarr", "--for", trainer).json for name in ("a", "wide")}
    expected = alone if trainer == "native" else alone["a"] | alone["wide"]
    assert json.loads(Path("all.json").read_text()) == expected


def test_stores_are_pooled_unless_they_cannot_be(cli):
    pooled = cli("fit-norm", "a.zarr", "b.zarr", "--for", "octo").json
    assert {name: entry["action"]["mean"] for name, entry in pooled.items()} == {"a": [9, 10]}
    assert list(cli("fit-norm", "a.zarr", "wide.zarr", "--for", "octo").json) == ["a", "wide"]


def test_a_trainer_of_one_dataset_gets_a_folder_for_each(cli):
    words = ("fit-norm", "a.zarr", "b.zarr", "--each", "--for", "openpi", "-o")
    assert "folder" in cli(*words, "stats.json", status=2).err
    cli(*words, "assets/")
    for name in "ab":
        written = json.loads(Path(f"assets/{name}/norm_stats.json").read_text())
        assert written == cli("fit-norm", f"{name}.zarr", "--for", "openpi").json


def test_names(cli):
    words = ("fit-norm", "a.zarr", "a.zarr", "--each")
    for bad in ((), ("--name", "x"), ("--name", "x,../y")):
        assert "--name" in cli(*words, *bad, status=2).err
    assert list(cli(*words, "--name", "x,y").json) == ["x", "y"]
