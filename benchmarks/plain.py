"""The plainest job: converting 6,000 robomimic demos of vectors, against only reading them with h5py."""

import json
import os
import shutil
import subprocess
import sys

import h5py
import numpy as np

import epistore
from benchmarks.measure import Result, command, seconds

DEMOS = 6000
OBSERVATIONS = {"object": 14, "robot0_eef_pos": 3, "robot0_eef_quat": 4, "robot0_gripper_qpos": 2}
READER = """
import sys, h5py
with h5py.File(sys.argv[1]) as file:
    demos = [
        (demo["actions"][()], {key: array[()] for key, array in demo["obs"].items()})
        for demo in file["data"].values()
    ]
"""


def write_low_dim(path, count):
    """As robomimic's `dataset_states_to_obs.py` lays a file out, with demos of 120 to 240 steps."""
    rng = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        lengths = rng.integers(120, 241, count)
        for number, steps in enumerate(lengths):
            demo = data.create_group(f"demo_{number}")
            demo["actions"] = rng.uniform(-1, 1, (steps, 7))
            demo["states"] = rng.normal(size=(steps, 32))
            demo["rewards"] = (np.arange(steps) >= steps - 5).astype(np.float64)
            demo["dones"] = (np.arange(steps) >= steps - 5).astype(np.int64)
            for key, width in OBSERVATIONS.items():
                values = rng.normal(size=(steps + 1, width))
                demo[f"obs/{key}"], demo[f"next_obs/{key}"] = values[:-1], values[1:]
            demo.attrs["num_samples"] = steps
            demo.attrs["model_file"] = f'<mujoco model="demo_{number}">{"<body/>" * 300}</mujoco>'
        data.attrs["total"] = lengths.sum()
        data.attrs["env_args"] = json.dumps({"env_name": "Lift", "type": 1, "env_kwargs": {}})
        names = np.array([f"demo_{number}" for number in rng.permutation(count)], "S")
        file["mask/valid"], file["mask/train"] = names[: count // 10], names[count // 10 :]
    return path


def write_read_arrays(path, count):
    """A file with nothing but what the other side reads."""
    rng = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        for number, steps in enumerate(rng.integers(120, 241, count)):
            demo = file.create_group(f"data/demo_{number}")
            demo["actions"] = rng.uniform(-1, 1, (steps, 7))
            for key, width in OBSERVATIONS.items():
                demo[f"obs/{key}"] = rng.normal(size=(steps, width))
            demo.attrs["num_samples"] = steps
    return path


def check_equal(path, store):
    stored = epistore.open(store)
    with h5py.File(path) as file:
        demos = [file[f"data/demo_{number}"] for number in range(len(file["data"]))]
        for name, field in stored.fields.items():
            if name != "rtg":
                expected = np.concatenate([demo[field.source_name or name][()] for demo in demos])
                np.testing.assert_array_equal(
                    stored.read([name], 0, len(expected))[name], expected, strict=True
                )
        assert all(stored.attributes(number) == dict(demo.attrs) for number, demo in enumerate(demos))


def compare(work, demos, target):
    store = demos.with_suffix(".zarr")

    def clean():
        shutil.rmtree(store, ignore_errors=True)
        os.sync()

    theirs, ours = seconds(
        lambda: subprocess.run([sys.executable, "-c", READER, demos], check=True),
        lambda: command("convert", demos, "-o", store),
        rounds=3,
        before=clean,
    )
    check_equal(demos, store)
    figures = f"{ours:.1f} against {theirs:.1f} s for {demos.stat().st_size / 1e6:.0f} MB"
    return Result(work, figures, theirs / ours, target)


def run(folder):
    demos = write_read_arrays(folder / "observations.hdf5", DEMOS)
    yield compare("convert against reading with h5py, observations and actions only", demos, 1)
    demos = write_low_dim(folder / "low_dim.hdf5", DEMOS)
    yield compare("the same of a whole low-dim file, of which h5py reads a third", demos, 1)
