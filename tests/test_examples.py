import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("example", "source"),
    [
        ("train_policy.py", "robomimic/isaaclab-stack-mimic"),
        ("train_decision_transformer.py", "pickle/cs285-hopper"),
    ],
)
def test_the_loss_falls(shared, tmp_path, capsys, example, source):
    runpy.run_path(str(EXAMPLES / example))["main"](shared / source, tmp_path, epochs=4)
    losses = list(map(float, re.findall(r"loss (\S+)", capsys.readouterr().out)))
    assert losses[-1] < 0.7 * losses[0]


def test_a_world_model_learns_from_a_live_simulator(capsys):
    runpy.run_path(str(EXAMPLES / "train_live.py"))["main"](steps=200)
    losses = list(map(float, re.findall(r"loss (\S+)", capsys.readouterr().out)))
    assert losses[-1] < 0.2 * losses[0]


def test_dpo_prefers_the_chosen(shared, smol, tmp_path, capsys):
    main = runpy.run_path(str(EXAMPLES / "train_dpo.py"))["main"]
    with pytest.warns(UserWarning, match="no weight"):
        main(shared / "chat/llama-factory", tmp_path, smol.name_or_path, steps=12)
    losses = list(map(float, re.findall(r"loss (\S+)", capsys.readouterr().out)))
    assert (losses[0], min(losses[-3:]) < 0.6) == (0.6931, True)


def test_an_offline_agent_does_better_than_its_random_data(tmp_path):
    """A point on a line moves at random, and is paid for being near 0."""
    rng, episodes = np.random.default_rng(0), []
    for _ in range(100):
        actions = rng.uniform(-1, 1, (10, 1))
        places = rng.uniform(-2, 2) + np.vstack([[0], actions]).cumsum(0)
        episodes.append({"obs": places, "action": actions, "reward": -np.abs(places[1:, 0]) / 2})
    main = runpy.run_path(str(EXAMPLES / "train_offline_rl.py"))["main"]
    policy, normalizer = main(episodes, tmp_path, epochs=60)
    moves = policy(normalizer.normalize_obs(torch.tensor([[-1.5], [1.5]])))
    from_left, from_right = normalizer.unnormalize_action(moves).flatten().tolist()
    assert from_left > 0.2 > -0.2 > from_right
