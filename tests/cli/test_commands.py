import os
import pty
import subprocess
import sys

import numpy as np

from tests.support.recordings import random_episodes, write_robomimic


def test_inspect_json(cli):
    episodes = random_episodes([9, 20, 3])
    episodes[1]["action"][5, 0] = np.nan
    report = cli("inspect", write_robomimic("a.hdf5", episodes, {"train": [0, 1]}), "--json").json
    assert [report[key] for key in ("format", "episodes", "steps")] == ["robomimic", 3, 32]
    assert (report["splits"], report["windows"]["count"]) == ({"train": 2}, 2 + 13)
    field = report["fields"]["obs/grip"]
    assert (field["dtype"], field["shape"]) == ("float32", [2])
    assert field["max"] == max(episode["obs/grip"].max() for episode in episodes)
    assert sum(entry["episodes"] for entry in report["lengths"]["histogram"]) == 3
    places = [(f["kind"], f["severity"], f["episode_name"], f.get("step")) for f in report["findings"]]
    assert places == [("non_finite", "error", "demo_1", 5), ("too_short", "warning", "demo_2", None)]
    cli("inspect", "a.hdf5", "--strict", status=1)


def test_short_episodes_are_explained_once_and_then_listed(cli):
    shown = cli("convert", write_robomimic("a.hdf5", random_episodes([3, 20, 4, 5])), "-o", "a.zarr").text
    assert shown.count("gives no window") == 1
    assert "2 more: episodes 2, 3." in shown


def test_an_error_is_json_too_and_debug_shows_the_traceback(cli):
    assert cli("inspect", "absent.hdf5", "--json", status=2).json["error"]["file"] == "absent.hdf5"
    run = subprocess.run([sys.executable, "-m", "epistore", "inspect", "x", "--debug"], capture_output=True)
    assert b"Traceback" in run.stderr


def test_a_terminal_shows_a_rate_and_the_time_left():
    write_robomimic("a.hdf5", random_episodes())
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "epistore", "convert", "a.hdf5", "-o", "a.zarr"]
    subprocess.run(
        command, stderr=theirs, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}, check=True
    )
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b"B/s, 0:00 left" in shown


def loaded_by(code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules, file=sys.stderr)"
    return set(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr.split())


def test_nothing_heavy_loads_before_it_is_needed():
    helping = loaded_by("from epistore.cli.main import app; app(['convert', '--help'])")
    assert "typer" in helping
    assert not helping & {"numpy", "h5py", "torch", "polars", "zarr"}
    converting = loaded_by("import epistore.jobs.convert.run")
    assert "numpy" in converting
    assert not converting & {"h5py", "torch", "polars", "zarr"}
    reading = loaded_by("import epistore.datasets")
    assert "torch" in reading
    assert not reading & {"h5py", "polars", "zarr", "av"}


def test_help_is_grouped_by_format_and_a_switch_takes_no_value(cli):
    out = cli("convert", "--help").out
    assert "convert SRC... -o STORE [OPTIONS]" in out
    assert out.index("Gamepad logs:") < out.index("--stick-range LOW:HIGH") < out.index("Conversations:")
    assert "--resume Go on" in " ".join(out.split())
    assert max(map(len, out.splitlines())) < 80
    assert "fit-norm Fit exact statistics" in cli("--help").text
    assert cli(status=2).out == cli("--help").out
