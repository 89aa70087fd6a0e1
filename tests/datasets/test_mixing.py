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
from tests.support.gamepads import random_controls, write_chunk
from tests.support.videos import numbered, write_video


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("WindowDataset", ("reach", "steps")),
        ("TransitionDataset", ("reach", "steps")),
    ],
)
@pytest.mark.filterwarnings("ignore::epistore.EpistoreWarning")
def test_a_loader_gets_the_items_that_the_sampler_names(demo, kind, names):
    make = getattr(datasets, kind)
    parts = {part: make(demo / f"{name}.zarr") for part, name in zip("ab", names, strict=True)}
    data = Mixture(parts, [1, 1], pad_dims=40, image_size=(12, 20))
    batch = next(iter(DataLoader(data, 16, sampler=data.sampler(3))))
    stacked = default_collate([data[index] for index in list(data.sampler(3))[:16]])
    torch.testing.assert_close(batch, stacked)
    widths = [part.act_dim for part in parts.values()]
    assert batch["action_dim_mask"].sum(1).tolist() == [widths[part] for part in batch["dataset_index"]]
    assert set(batch["dataset_index"].tolist()) == {0, 1}
    assert {frames.shape[-3:] for frames in batch["images"].values()} == {(12, 20, 3)}


def test_gamepads_with_frames_of_two_sizes(stored, tmp_path):
    folder = write_chunk(tmp_path / "shard", "v", 0, random_controls(20), game="a")
    write_video(folder / "clip.mp4", map(numbered, range(1, 21)))
    parts = {size: datasets.GamepadDataset(stored("shard", resize=size)) for size in ("8x12", "16x24")}
    batch = Mixture(parts, pad_dims=32, image_size=(8, 12)).batch([0, -1])
    assert batch["frames"].shape == batch["images"].shape == (2, 1, 8, 12, 3)
    assert torch.equal(batch["frames"][0], parts["8x12"][0]["frames"])
    assert torch.equal(batch["actions"][1, :, :25], parts["16x24"][-1]["actions"])
    assert torch.equal(batch["action_dim_mask"], batch["actions_mask"][:, 0])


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
