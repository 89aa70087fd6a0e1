import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_mangled_input_is_read_or_refused_under_a_memory_cap(tmp_path):
    command = [sys.executable, "-m", "tests.support.mangled_rlds", tmp_path, "400"]
    run = subprocess.run(command, cwd=Path(__file__).parents[4], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    outcomes = json.loads(run.stdout)
    assert outcomes.pop("shard read", 0) == 0, "a changed byte got past the checksums"
    assert sorted(outcomes) == [
        *(f"{part} {end}" for part in ("features", "lists", "record") for end in ("read", "refused")),
        "shard refused",
    ]
