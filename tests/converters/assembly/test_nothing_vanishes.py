"""Every value of a generated log is in its store, or lies under a key that is named as left out."""

import itertools
import json
import pickle
import random
import re
import warnings
from pathlib import Path

import h5py
import numpy as np
import pytest

import epistore

# Keys that are likely to meet one of the reader's own, or one of another level.
KEYS = [
    "seed",
    "Seed",
    "info",
    "index",
    "task",
    "name",
    "data",
    "meta",
    "x1",
    "episode_seed",
    "columns",
    "rtg",
]


class Writer:
    """Makes a log in which every number and text is distinct, so that each can be looked for."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self._numbers = itertools.count(700_001)

    def value(self, kind):
        if kind == "dict":
            return {"a": self.value("number"), "b": {"c": self.value("text")}}
        if kind == "vector":
            return [self.value("number") for _ in range(3)]
        return f"text{next(self._numbers)}" if kind == "text" else next(self._numbers) + 0.5

    def kinds(self):
        keys = self.random.sample(KEYS, self.random.randint(0, 3))
        return {key: self.random.choice(["number", "text", "vector", "dict"]) for key in keys}

    def values(self, kinds):
        return {key: self.value(kind) for key, kind in kinds.items()}

    def run(self, layout, length, extras):
        usual = {"obs": "vector", "action": "vector", "reward": "number"}
        steps = [self.values(extras | usual) | {"done": row == length - 1} for row in range(length)]
        labels = [str(next(self._numbers)) for _ in steps] if "label" in layout or layout == "split" else []
        if layout == "flat rows":
            own = extras | {"obs": "vector"}
            return [
                self.values(own) | {"values": [self.value("number") for _ in range(13)] + [0]} for _ in steps
            ]
        if layout == "tuples":
            return [
                [s["obs"], s["action"], s["reward"], s["done"], self.values({"a": "text"})] for s in steps
            ]
        if layout == "columns":
            return {key: [step[key] for step in steps] for key in steps[0]}
        if layout == "steps by label":
            return dict(zip(labels, steps, strict=True))
        if layout == "columns by label":
            return {key: {n: step[key] for n, step in zip(labels, steps, strict=True)} for key in steps[0]}
        if layout == "split":
            return {"columns": list(steps[0]), "index": labels, "data": [list(s.values()) for s in steps]}
        return steps

    def log(self, layout):
        extras, own = self.kinds(), self.kinds()
        grouping = self.random.choice(["one", "list", "dict", "wrapped"])
        runs = [self.run(layout, length, extras) for length in (9, 11)]
        if grouping == "wrapped":
            runs = [self.values(own) | {"data": run} for run in runs]
        elif isinstance(runs[0], dict):
            runs = [self.values(own) | run for run in runs]
        log = {"one": runs[0], "dict": {f"demo_{n}": run for n, run in enumerate(runs)}}.get(grouping, runs)
        for _ in range(self.random.randint(int(layout == "flat rows"), 2)):
            log = self.values(self.kinds()) | {"data": log}
        return log


def marks_in(value):
    return set(re.findall(r"7\d{5}", json.dumps(value, default=lambda array: array.tolist())))


def everything_in(store):
    episodes = [[dict(e), e.final, e.arrays, e.attributes, e.name, e.task] for e in store]
    return [episodes, store.metadata, [field.labels for field in store.fields.values()]]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "layout", ["steps", "flat rows", "tuples", "columns", "steps by label", "columns by label", "split"]
)
def test_every_value_is_stored(layout, seed):
    log = Writer(f"{layout} {seed}").log(layout)
    path = Path("a.json" if seed % 2 else "a.pkl")
    path.write_bytes(json.dumps(log).encode() if seed % 2 else pickle.dumps(log))
    with warnings.catch_warnings(action="ignore", category=epistore.EpistoreWarning):
        epistore.convert(path, "a.zarr", windows=False, workers=1)
    store = epistore.open("a.zarr")
    assert store.episode_ends.tolist() in ([9], [9, 20])
    assert marks_in(log) - marks_in(everything_in(store)) == set()


def test_attributes_anywhere_in_flat_hdf5(stored):
    with h5py.File("a.h5", "w") as file:
        file.update({"obs/q": np.ones((4, 2)), "actions": np.ones((4, 2)), "seed": 1})
        file.attrs["seed"], file["obs"].attrs["frame"], file["actions"].attrs["unit"] = 2, "base", "rad"
    assert stored("a.h5").metadata == {"seed": 1, "@seed": 2, "obs@frame": "base", "actions@unit": "rad"}


def test_what_is_not_stored_is_named(cli):
    run = Writer(0).run("steps", 9, {})
    Path("a.json").write_text(json.dumps({"train": run, "test": run}))
    assert "other keys of a.json: test" in cli("inspect", "a.json", "--root", "train").text
    episode = (np.ones((4, 2)), np.ones((4, 3)), np.arange(4.0))
    Path("a.pkl").write_bytes(pickle.dumps([episode, (*episode, np.arange(4.0))]))
    assert "expected 3 arrays" in cli("inspect", "a.pkl", status=1).err
