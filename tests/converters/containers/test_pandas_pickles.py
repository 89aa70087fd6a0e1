"""pandas' pickles give their values without pandas, and no other object's data vanishes unnamed."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import epistore
from tests.converters.containers.test_pickles import Calls
from tests.support.recordings import assert_holds

OBS, ACTION = np.random.default_rng(0).normal(size=(2, 6, 3))
STEPS = {"obs": OBS, "action": ACTION, "reward": np.arange(6.0), "done": np.arange(6) % 3 == 2}
EPISODES = [
    {"obs/state": OBS[part], "action": ACTION[part], "reward": STEPS["reward"][part]}
    for part in (slice(3), slice(3, 6))
]


def frame(**more):
    return pd.DataFrame({name: list(values) for name, values in STEPS.items()} | more)


def saved(value, protocol=5):
    Path("a.pkl").write_bytes(pickle.dumps(value, protocol))
    return "a.pkl"


def column(store, name):
    return [value for episode in store for value in np.asarray(episode[name]).tolist()]


class Subclass(pd.DataFrame):
    pass


LAYOUTS = {
    "frame": frame,
    "subclass": lambda: Subclass(frame()),
    "series": lambda: dict(frame().items()),
    "rows": lambda: [row for _, row in frame().iterrows()],
    "slices": lambda: [frame()[:3], frame()[3:]],
    "matrices": lambda: STEPS | {"obs": pd.DataFrame(OBS), "action": pd.DataFrame(ACTION)},
    "series of steps": lambda: pd.Series(frame().to_dict("records")),
    "python strings": lambda: frame().set_axis(pd.Index(STEPS, "string[python]"), axis=1),
}


@pytest.mark.parametrize(("layout", "protocol"), [("frame", 0), ("series", 2), *((n, 5) for n in LAYOUTS)])
def test_layouts(stored, layout, protocol):
    assert_holds(stored(saved(LAYOUTS[layout](), protocol), format="pickle"), EPISODES)


def test_without_pandas():
    blocked = "import sys, epistore; sys.modules['pandas'] = sys.modules['pyarrow'] = None"
    script = f"{blocked}; epistore.convert('{saved(frame())}', 'a.zarr', windows=False)"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert_holds(epistore.open("a.zarr"), EPISODES)


def test_columns_keep_their_values(stored):
    numbers, words = [2**60 + n for n in range(6)], list("aébaéb")
    table = frame(
        plain=numbers,
        nullable=pd.array(numbers, "Int64"),
        arrow=pd.array([0, *numbers], "int64[pyarrow]")[1:],
        flags=pd.array([True, False] * 3, "bool[pyarrow]"),
        text=words,
        labels=pd.Categorical(words),
        took=pd.to_timedelta(range(6), "ms"),
    )
    table.index = pd.date_range("2020-01-01 01:00", periods=6, freq="s", tz="+01:00", unit="s", name="when")
    store = stored(saved(table))
    assert [column(store, name) for name in ("plain", "nullable", "arrow")] == [numbers] * 3
    assert column(store, "text") == column(store, "labels") == words
    assert column(store, "flags") == [True, False] * 3
    assert column(store, "took") == [n / 1000 for n in range(6)]
    assert column(store, "when") == [f"2020-01-01T00:00:0{n}Z" for n in range(6)]


def test_levels_of_columns_and_of_the_index(stored):
    table = pd.DataFrame({("obs", "x"): OBS[:, 0], ("obs", "y"): OBS[:, 1], ("action", ""): ACTION[:, 0]})
    table.index = pd.MultiIndex.from_product([[7], range(10, 16)], names=["run", "tick"])
    store = stored(saved(table))
    assert np.ravel(column(store, "obs/y")).tolist() == OBS[:, 1].tolist()
    assert column(store, "tick") == list(range(10, 16))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (pd.array([1, 2, None, 4, 5, 6], "Int64"), ["row 2", "masked or missing"]),
        (pd.array([1, 2, None, 4, 5, 6], "int64[pyarrow]"), ["row 2", "masked or missing"]),
        (pd.Categorical([1, 2, None, 4, 5, 6]), ["row 2", "None"]),
        (pd.array(["a", "b", None, "d", "e", "f"], "string[python]"), ["row 2", "None"]),
        (pd.arrays.SparseArray(range(6)), ["SparseArray"]),
    ],
)
def test_a_column_that_cannot_be_stored(cli, stored, values, words):
    error = " ".join(cli("inspect", saved(frame(extra=values)), status=1).err.split())
    assert all(word in error for word in [*words, "extra", "--drop"]), error
    assert_holds(stored("a.pkl", drop="extra"), EPISODES)


class Opaque:
    def __getstate__(self):
        return b"only its own code knows"


class Wrapper:
    def __getstate__(self):
        return STEPS["reward"]


class Noted(list):
    pass


def test_an_object_that_holds_one_array(stored):
    assert_holds(stored(saved(STEPS | {"reward": Wrapper()})), EPISODES)
    assert_holds(stored(saved(STEPS | {"reward": Calls(Wrapper, STEPS["reward"])})), EPISODES)


def test_what_is_left_out_is_named(cli):
    noted = Noted(range(6))
    noted.scale = 2
    shuffled = pd.Series(STEPS["reward"], index=[5, 1, 2, 0, 3, 4])
    text = cli("inspect", saved(STEPS | {"reward": shuffled, "a": Opaque(), "b": noted})).text
    for part, kind in [("index", "Series"), ("contents", "Opaque"), ("attributes", "Noted")]:
        assert f"the {part} of" in text
        assert kind in text
