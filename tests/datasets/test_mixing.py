"""Mixtures through a stock DataLoader, of every kind of dataset."""

import re
import runpy
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader, default_collate

from epistore import datasets
from epistore.datasets import Mixture
from epistore.schemas.errors import UsageError


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("WindowDataset", ("reach", "steps")),
        ("TransitionDataset", ("reach", "steps")),
        ("GamepadDataset", ("gamepad", "gamepad")),
    ],
)
@pytest.mark.filterwarnings("ignore::epistore.EpistoreWarning")
def test_a_loader_gets_the_items_that_the_sampler_names(demo, kind, names):
    make = getattr(datasets, kind)
    parts = {part: make(demo / f"{name}.zarr") for part, name in zip("ab", names, strict=True)}
    data = Mixture(parts, [1, 1], pad_dims=40, image_size=(12, 20))
    batch = next(iter(DataLoader(data, 16, sampler=data.sampler(3))))
    stacked = default_collate([data[index] for index in list(data.sampler(3))[:16]])
    assert batch.pop("game", None) == stacked.pop("game", None)
    torch.testing.assert_close(batch, stacked)
    widths = [part.act_dim for part in parts.values()]
    assert batch["action_dim_mask"].sum(1).tolist() == [widths[part] for part in batch["dataset_index"]]
    assert set(batch["dataset_index"].tolist()) == {0, 1}
    images = batch["images"]
    for frames in images.values() if isinstance(images, dict) else [images]:
        assert frames.shape[-3:] == (12, 20, 3)


def test_games_need_one_numbering(demo):
    own = datasets.GamepadDataset(demo / "gamepad.zarr")
    games = ["another", *own.store.game_mapping]
    other, same = (datasets.GamepadDataset(own.store, game_mapping=games) for _ in range(2))
    with pytest.raises(UsageError, match="game_mapping"):
        Mixture({"a": own, "b": other})
    first, second = Mixture({"a": same, "b": other}).batch([0, len(same)])["game_ids"]
    assert first == second


def test_the_example_learns_what_the_words_mean(smol, tmp_path, capsys):
    example = Path(__file__).parents[2] / "examples/train_mixture.py"
    runpy.run_path(str(example))["main"](tmp_path, smol.name_or_path, epochs=3)
    out = capsys.readouterr().out
    losses = list(map(float, re.findall(r"loss (\S+)", out)))
    assert losses[-1] < 0.3 * losses[0]
    raised, lowered = ([float(value) for value in row.split(",")] for row in re.findall(r"\[(.*)\]", out))
    assert (len(raised), len(lowered)) == (7, 3)
    assert sum(raised) > 0 > sum(lowered)
