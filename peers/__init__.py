"""Running other projects' own code, each in the environment that `make test-peers` builds for it."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]


def interpreter(peer):
    return ROOT / ".venv-peers" / peer / "bin/python"


def start(peer, script, *words, **options):
    """`python peers/scripts/with_SCRIPT.py WORDS`. Peers stay offline, and cache in the working folder."""
    offline = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_HOME": str(Path.cwd() / "hf-cache")}
    command = [interpreter(peer), ROOT / f"peers/scripts/with_{script}.py", *map(str, words)]
    return subprocess.Popen(command, env=os.environ | offline, text=True, **options)


def run(peer, *words):
    with start(peer, peer, *words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        output = process.communicate()[0]
    assert process.returncode == 0, output[-4000:]
