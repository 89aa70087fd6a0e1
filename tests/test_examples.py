import re
import runpy
from pathlib import Path

import pytest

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
