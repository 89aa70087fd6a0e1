"""Recordings as lists of steps, and the edits of them done slowly, one step at a time."""

import csv
import json
import math
from dataclasses import dataclass, replace
from fractions import Fraction

import h5py
import numpy as np

from epistore.converters.edits_file import COLUMNS


@dataclass(frozen=True)
class Demo:
    name: str
    steps: list[dict]
    final: dict
    ending: str
    split: str
    task: str | None = None


def record(rng, name, moving, head=0, tail=0, split="train"):
    """A demo that rests for `head` steps, moves, and rests for `tail`. Each frame is its own."""
    moves = rng.uniform(0.5, 1, (moving, 3)) * rng.choice([-1, 1], (moving, 3))
    moves[:, 0] = np.abs(moves[:, 0]) * (-1) ** np.arange(moving)
    actions = np.concatenate([np.zeros((head, 3)), moves, np.zeros((tail, 3))])
    states = rng.uniform(-1, 1, (len(actions) + 1, 2))
    frames = rng.integers(30, 255, (len(actions) + 1, 4, 6, 3), np.uint8)
    seen = [{"obs/state": state, "obs/camera": frame} for state, frame in zip(states, frames, strict=True)]
    steps = [
        {
            **seen[t],
            **{f"next_{key}": value for key, value in seen[t + 1].items()},
            "action": action,
            "reward": float(rng.integers(1, 5)),
            "done": t == len(actions) - 1,
        }
        for t, action in enumerate(actions)
    ]
    return Demo(name, steps, seen[-1], "unknown", split)


def write(path, demos, fps=30):
    """As robomimic does."""
    names = {"action": "actions", "reward": "rewards", "done": "dones"}
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps({"env_kwargs": {"control_freq": fps} if fps else {}})
        for demo in demos:
            for key in demo.steps[0]:
                data[f"{demo.name}/{names.get(key, key)}"] = column(demo, key)
            if demo.task:
                data[demo.name].attrs["lang"] = demo.task
        for split in {demo.split for demo in demos}:
            file[f"mask/{split}"] = np.array([demo.name for demo in demos if demo.split == split], "S")
    return path


def column(demo, key):
    return np.array([step[key] for step in demo.steps])


def cut(demo, start, stop):
    if stop is None or stop == len(demo.steps):
        return replace(demo, steps=demo.steps[start:])
    final = {key: demo.steps[stop][key] for key in demo.final}
    return replace(demo, steps=demo.steps[start:stop], final=final, ending="truncated")


def shift(demo, key, by):
    keys = [key, f"next_{key}"] if key in demo.final else [key]
    known = [t for t in range(len(demo.steps)) if 0 <= t + by < len(demo.steps)]
    result = cut(demo, known[0], known[-1] + 1)
    steps = [demo.steps[t] | {own: demo.steps[t + by][own] for own in keys} for t in known]
    final = result.final | ({key: steps[-1][f"next_{key}"]} if key in demo.final else {})
    return replace(result, steps=steps, final=final)


def trim_idle(demo):
    """In these demos a step is idle if its action is zero."""
    moving = [t for t, step in enumerate(demo.steps) if step["action"].any()]
    result = cut(demo, max(0, moving[0] - 1), min(moving[-1] + 2, len(demo.steps)))
    last = result.steps[-1] | {"done": demo.steps[-1]["done"]}
    return replace(result, steps=[*result.steps[:-1], last], ending=demo.ending)


def resample(demo, fps, hz, summed):
    stride, steps = Fraction(str(fps)) / Fraction(str(hz)), []
    while covered := demo.steps[math.floor(len(steps) * stride) : math.floor((len(steps) + 1) * stride)]:
        step = covered[0] | {key: value for key, value in covered[-1].items() if key.startswith("next_")}
        step["reward"] = sum(own["reward"] for own in covered)
        step["done"] = any(own["done"] for own in covered)
        step["action"] = step["action"].copy()
        for dimension in summed:
            step["action"][dimension] = sum(own["action"][dimension] for own in covered)
        steps.append(step)
    return replace(demo, steps=steps)


def changed(demo, key, function):
    """With a function applied to every row of a field, and of its next and final ones."""

    def apply(row):
        return {own: function(value) if own in (key, f"next_{key}") else value for own, value in row.items()}

    return replace(demo, steps=[apply(step) for step in demo.steps], final=apply(demo.final))


def turn(frame, degrees, flip):
    """Clockwise, the left column becomes the top row, from the bottom up."""
    rows = frame.tolist()
    for _ in range((degrees or 0) // 90):
        rows = [[row[x] for row in reversed(rows)] for x in range(len(rows[0]))]
    if flip == "vertical":
        rows = rows[::-1]
    if flip == "horizontal":
        rows = [row[::-1] for row in rows]
    return np.array(rows, frame.dtype)


def square(frame, fit):
    """A frame of 4x6 or 6x4 pixels, cropped to 4x4 or padded to 6x6."""
    is_wide = frame.shape[1] == 6
    if fit == "crop":
        return frame[:, 1:5] if is_wide else frame[1:5]
    padded = np.zeros((6, 6, 3), frame.dtype)
    (padded[1:5] if is_wide else padded[:, 1:5])[:] = frame
    return padded


def write_edits(path, edits):
    """An edits file: JSON if its name ends in `.json`, and otherwise CSV."""
    rows = [{name: getattr(edit, name) for name in COLUMNS} for edit in edits]
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".json":
            lines = [json.dumps(row, ensure_ascii=False) for row in rows]
            file.write("[\n" + ",\n".join(lines) + "\n]\n")
        else:
            writer = csv.DictWriter(file, COLUMNS)
            writer.writeheader()
            writer.writerows(rows)
