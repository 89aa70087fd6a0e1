"""Two real ranks, launched once, under Accelerate and Lightning."""

import json
import subprocess
import sys
from pathlib import Path


def test_two_ranks_see_each_epoch_whole(tmp_path):
    command = [sys.executable, "-m", "tests.support.ranks", tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))

    for name, own in first["loaders"].items():
        other = second["loaders"][name]
        assert own["epochs"][0] != own["epochs"][1], name
        for mine, theirs in zip(own["epochs"], other["epochs"], strict=True):
            assert len(mine) == len(theirs) == own["length"] == other["length"], name
            items = [item for batch in mine + theirs for item in batch]
            assert set(items) == set(range(45)), name
            assert len(items) <= 48, name  # only the last step is filled up

    for report in (first, second):
        for uninterrupted, resumed in report["resumes"]:
            assert len(resumed) == len(uninterrupted) == 4
            assert resumed[:-1] == uninterrupted[:-1]  # Accelerate fills the last from the start of its pass
        for refusal in report["refusals"]:
            assert "use_distributed_sampler=False" in refusal
