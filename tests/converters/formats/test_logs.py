import bz2
import gzip
import json
import lzma
import pickle
import warnings
from collections import OrderedDict, deque, namedtuple
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import epistore
from tests.support.recordings import assert_holds

Transition = namedtuple("Transition", "state action reward next_state done")


@dataclass
class Holder:
    memory: object
    capacity: int = 100


@dataclass(slots=True)
class Step:
    obs: object
    act: object
    rew: float
    done: bool


RNG = np.random.default_rng(0)
OBS, ACT, REW = RNG.normal(size=(8, 9)), RNG.normal(size=(7, 3)), RNG.normal(size=7)
DONE = np.array([0, 0, 1, 0, 0, 0, 1], bool)
PARTS = [slice(0, 3), slice(3, 7)]
EXPECTED = [{"obs/state": OBS[part], "action": ACT[part], "reward": REW[part]} for part in PARTS]
STEPS = list(zip(OBS.tolist(), ACT.tolist(), REW.tolist(), DONE.tolist(), strict=False))
ROWS = [[*obs, *act, rew, int(done)] for obs, act, rew, done in STEPS]
TUPLES = [(OBS[i], ACT[i], REW[i], OBS[i + 1], DONE[i]) for i in range(7)]
FLAT = {"observations": OBS[:7], "actions": ACT, "rewards": REW, "terminals": DONE}


def dicts(keys="obs act rew done", steps=STEPS):
    return [dict(zip(keys.split(), step, strict=True)) for step in steps]


def lists(table, part=slice(None)):
    return {key: values[part].tolist() for key, values in table.items()}


def save(name, value):
    as_json = ".json" in name
    Path(name).write_bytes(json.dumps(value).encode() if as_json else pickle.dumps(value))
    return name


PLAIN = {
    "step dicts": dicts(),
    "plural keys on steps": dicts("Observations ACTIONS rewards Dones"),
    "length-1 scalars": dicts("state action reward terminal", [(o, a, [r], [d]) for o, a, r, d in STEPS]),
    "rows": ROWS,
    "data of rows": {"data": ROWS, "bounds": [[0, 1], [0, 1]]},
    "data of values": {"Data": [{"values": row} for row in ROWS[:5]] + ROWS[5:]},
    "episode dicts": [lists(FLAT, part) for part in PARTS],
    "singular keys on episodes": [lists({"obs": OBS, "act": ACT, "rew": REW}, part) for part in PARTS],
    "one dict": lists(FLAT),
    "dict of ragged episodes": {
        key: [values[part].tolist() for part in PARTS] for key, values in FLAT.items()
    },
    "dict of named episodes": {f"run_{10 - 8 * i}": lists(FLAT, part) for i, part in enumerate(PARTS[::-1])},
    "episodes of steps": [dicts()[part] for part in PARTS],
    "episodes of rows": [ROWS[part] for part in PARTS],
    "episodes that wrap steps": {"episodes": [{"seed": 1, "steps": dicts()[part]} for part in PARTS]},
    "lists as transitions": [[o, a, r, o, d] for o, a, r, d in STEPS],
    "episode starts": lists({"obs": OBS[:7], "act": ACT, "rew": REW, "episode_starts": np.roll(DONE, 1)}),
    "episode ids": dicts("obs act rew episode", [(*step[:3], i // 3 > 0) for i, step in enumerate(STEPS)]),
}
PICKLED = {
    "tuples": TUPLES,
    "tuples in another order": [(o, a, n, r, d) for o, a, r, n, d in TUPLES],
    "episodes of tuples": [TUPLES[part] for part in PARTS],
    "tuple of arrays": (OBS[:7], ACT, REW, DONE),
    "episodes as tuples": [(OBS[part], ACT[part], REW[part]) for part in PARTS],
    "named tuples in a deque in an object": Holder(deque(Transition(*step) for step in TUPLES)),
    "objects with slots": [Step(*step) for step in STEPS],
    "ordered dicts": [OrderedDict(step) for step in dicts()],
    "tensors": [{key: torch.tensor(np.array(value)) for key, value in step.items()} for step in dicts()],
    "array of rows": np.array(ROWS),
    "array of objects": np.array(dicts()),
    "big-endian Fortran arrays": FLAT | {"observations": np.asfortranarray(OBS[:7].astype(">f8"))},
}


@pytest.mark.parametrize(
    ("name", "shape"),
    [("a.json", shape) for shape in PLAIN] + [("a.pkl", shape) for shape in PLAIN | PICKLED],
)
def test_every_shape_with_no_flags(name, shape):
    report = epistore.convert(save(name, (PLAIN | PICKLED)[shape]), "a.zarr", windows=False)  # and no warning
    assert_holds(epistore.open("a.zarr"), EXPECTED)
    assert report.notes[0].startswith("Read as ")
    assert "ReturnDataset" in report.load


TEXT, LINES = json.dumps(dicts(), indent=1), "\n".join(map(json.dumps, dicts()))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", TEXT.encode("utf-8-sig")),
        ("a.json", TEXT.replace("\n", "\r\n").encode("utf-16")),
        ("a.jsonl", f"\r\n{LINES}\n".replace("\n", "\r\n\r\n").encode("utf-16-be")),
        ("a.jsonl", LINES.replace("\n", "\r").encode()),
        ("lines.JSON", LINES.replace('"rew"', '"Rew"', 2).encode()),
        ("a.jsonl.gz", gzip.compress(LINES.encode())),
        ("a.pkl.bz2", bz2.compress(pickle.dumps(FLAT))),
        ("misnamed.dat", lzma.compress(pickle.dumps(FLAT))),
        ("appended.pkl", b"".join(map(pickle.dumps, dicts()))),
    ],
)
def test_files_as_people_save_them(stored, name, content):
    Path(name).write_bytes(content)
    assert_holds(stored(name), EXPECTED)


def test_nan_in_json(stored):
    steps = dicts()
    steps[4]["rew"] = float("nan")
    Path("a.jsonl").write_text("\n".join(map(json.dumps, steps)))
    for name in (save("a.json", steps), "a.jsonl"):
        assert np.isnan(stored(name).episode(1)["reward"]).tolist() == [False, True, False, False]


def test_npy_and_npz_of_objects(stored):
    np.save("a.npy", PLAIN["episode dicts"], allow_pickle=True)
    np.savez("b.npz", np.array(dicts()))
    for name in ("a.npy", "b.npz"):
        assert_holds(stored(name), EXPECTED)


def test_nested_observations_discrete_actions_and_no_rewards(stored):
    steps = [{"obs": {"arm": {"q": [i, 0.5]}, "t": i}, "action": i % 2, "done": i == 1} for i in range(3)]
    store = stored(save("a.json", steps))
    assert store.episode(0)["obs/arm/q"].tolist() == [[0, 0.5], [1, 0.5]]
    assert store.read("action")["action"].tolist() == [[0], [1], [0]]
    assert [episode.ending for episode in store] == ["unknown", "unfinished"]
    assert "rtg" not in store.fields


def test_one_more_observation_than_actions(stored):
    store = stored(
        save("a.pkl", [{"obs": OBS[p.start : p.stop + 1], "acts": ACT[p], "rews": REW[p]} for p in PARTS])
    )
    assert_holds(store, EXPECTED)
    np.testing.assert_array_equal([episode.final["obs/state"] for episode in store], OBS[[3, 7]])


def test_a_first_episode_of_one_step(stored):
    parts = [slice(0, 1), slice(1, 7)]
    store = stored(save("a.pkl", [{"obs": OBS[p], "act": ACT[p], "rew": REW[p]} for p in parts]))
    assert store.episode_ends.tolist() == [1, 7]


def test_irregular_infos_are_kept_as_text(stored):
    steps = [step | {"info": {"TimeLimit.truncated": True} if step["done"] else {}} for step in dicts()]
    assert stored(save("a.pkl", steps)).episode(0)["info"].tolist() == [
        "{}",
        "{}",
        '{"TimeLimit.truncated": true}',
    ]


def test_each_environment_gets_its_own_irregular_infos(stored):
    columns = {"obs": np.zeros((3, 2, 4)), "action": np.zeros((3, 2, 5)), "reward": np.zeros((3, 2))}
    masked = [{}, {"lives": np.array([0, 7]), "_lives": np.array([False, True])}, {}]
    listed = [[{}, {}], [{}, {"lives": 7}], [{}, {}]]
    for infos in (masked, listed):
        store = stored(save("a.pkl", columns | {"infos": infos}), items="envs")
        assert store.read("infos")["infos"].tolist() == ["{}"] * 4 + ['{"lives": 7}', "{}"]


def test_the_unfilled_part_of_a_replay_buffer_is_named(cli):
    padded = {key: np.concatenate([values, np.zeros_like(values)]) for key, values in FLAT.items()}
    assert (
        "7 rows past its 'size'" in cli("convert", save("a.pkl", padded | {"size": 7}), "-o", "a.zarr").text
    )
    assert_holds(epistore.open("a.zarr"), EXPECTED)


def test_map_and_row_layout(cli, stored):
    assert "--map" in cli("inspect", save("a.json", dicts("x u r end")), status=1).err
    assert_holds(stored("a.json", map="x=obs,u=act,r=reward,end=done"), EXPECTED)
    assert "Did you mean 'end'" in cli("inspect", "a.json", "--map", "x=obs,u=act,endd=done", status=2).err
    assert "--row-layout" in cli("inspect", save("b.json", [[0, *row] for row in ROWS]), status=1).err
    assert_holds(stored("b.json", row_layout="t:1,obs:9,act:3,rew:1,done:1"), EXPECTED)


def test_two_readings_name_the_flag(cli, stored):
    square = [{"obs": [i, 1.5], "action": [0.5, i]} for i in range(5)]
    assert "--items episodes" in cli("inspect", save("a.json", square)).text
    assert (len(stored("a.json")), len(stored("a.json", items="episodes"))) == (1, 5)
    assert "--root train" in cli("inspect", save("b.json", {"train": ROWS, "test": ROWS[:3]}), status=1).err
    assert_holds(stored("b.json", root="train"), EXPECTED)
    unclear = [(OBS[i], ACT[i], 0.0, OBS[i], 0.0, 5) for i in range(4)]
    assert "--map 0=obs,1=action" in cli("inspect", save("c.pkl", unclear), status=1).err
    assert stored("c.pkl", map="0=obs,1=action,2=reward").steps == 4


@pytest.mark.parametrize("as_steps", [False, True])
def test_several_environments(cli, stored, as_steps):
    table = {key: np.stack([values, values], 1) for key, values in FLAT.items()}
    save(
        "a.pkl", [{key: values[t] for key, values in table.items()} for t in range(7)] if as_steps else table
    )
    assert "--items envs" in cli("inspect", "a.pkl", status=1).err
    assert_holds(stored("a.pkl", items="envs"), EXPECTED * 2)


def changed(rows, value):
    return [*rows[:4], value, *rows[5:]]


BAD_ROWS = {
    "short": (changed(ROWS, ROWS[4][:-1]), "14 numbers as in most rows, but found 13"),
    "text": (changed(ROWS, ["1.5", *ROWS[4][1:]]), "expected numbers"),
    "null": (changed(ROWS, [None, *ROWS[4][1:]]), "expected numbers"),
    "ragged": (changed(dicts(), dicts()[4] | {"obs": [1.0]}), "field obs"),
    "missing key": (changed(dicts(), {"obs": STEPS[4][0], "rew": 1, "done": 0}), "field act"),
    "no dict": (changed(dicts(), 5), "expected a dict"),
    "short tuple": (changed(PLAIN["lists as transitions"], [1, 2]), "expected 5 items"),
}


@pytest.mark.parametrize("name", ["a.json", "a.pkl"])
@pytest.mark.parametrize("fault", BAD_ROWS)
def test_a_bad_row_is_named_or_its_episode_listed(cli, name, fault):
    rows, words = BAD_ROWS[fault]
    error = cli("convert", save(name, rows), "-o", "a.zarr", status=1).err
    assert all(part in error for part in (name, "row 4", words))
    (skipped,) = cli("convert", name, "-o", "a.zarr", "--skip-bad", "--json").json["skipped"]
    assert (skipped["episode"], "row 4" in skipped["reason"]) == ("episode_1", True)
    assert_holds(epistore.open("a.zarr"), EXPECTED[:1])


def test_a_bad_first_row_is_the_one_that_is_named(cli):
    assert "row 0: expected 14 numbers" in cli("inspect", save("a.json", [ROWS[0][1:], *ROWS]), status=1).err


def test_cut_off_text(cli, stored):
    Path("a.json").write_text(json.dumps({"data": ROWS})[:-40])
    assert "a.json, row 6: the file is cut off" in cli("inspect", "a.json", status=1).err
    Path("a.jsonl").write_text(LINES[:-40])
    assert "a.jsonl, row 6: line 7" in cli("inspect", "a.jsonl", status=1).err
    assert_holds(stored("a.jsonl", skip_bad=True), EXPECTED[:1])


@pytest.fixture
def parts():
    Path("logs").mkdir()
    for number, rows in {1: ROWS[:2], 2: ROWS[2:5], 10: ROWS[5:]}.items():
        save(f"logs/trajectory_data_part_{number}.pkl", rows)
    return "logs"


def test_parts_join_only_when_asked(cli, stored, parts):
    assert "--join-files" in cli("convert", parts, "-o", "a.zarr").text
    assert epistore.open("a.zarr").episode_ends.tolist() == [2, 3, 5, 7]
    joined = stored(parts, join_files=True)
    assert_holds(joined, EXPECTED)
    assert joined.episode(1)["rtg"][0] == pytest.approx(REW[3:].sum())


def test_joining_never_bridges_a_skipped_file_or_keeps_half_a_bad_episode(stored, parts):
    save("logs/trajectory_data_part_10.pkl", [ROWS[5][1:], ROWS[6], ROWS[6]])
    assert stored(parts, join_files=True, skip_bad=True).episode_ends.tolist() == [3, 4]
    save("logs/trajectory_data_part_10.pkl", ROWS[5:])
    Path("logs/trajectory_data_part_2.pkl").write_bytes(b"\x80\x04]")
    assert stored(parts, join_files=True, skip_bad=True).episode_ends.tolist() == [2, 4]


@pytest.mark.parametrize("double", ["logs/trajectory_data.pkl", "logs/trajectory_data.json"])
def test_the_same_steps_twice(cli, stored, parts, double):
    save(double, ROWS)
    assert "'logs/trajectory_data_part_*.pkl'" in cli("inspect", parts, status=1).err
    assert stored("logs/trajectory_data_part_*.pkl").steps == 7


def test_unrelated_files_are_named_as_ignored(cli, parts):
    save("logs/config.json", {"action": "train", "state": "done", "layers": [[64, 64]], "lr": 0.1})
    save("logs/metrics.json", [{"epoch": 1, "reward": 2.5}])
    cli("fit-norm", parts, "-o", "logs/stats.json")
    report = cli("inspect", parts, "--json").json
    assert report["steps"] == 7
    assert all(
        name in " ".join(report["notes"]) for name in ("Ignored", "config.json", "metrics.json", "stats.json")
    )


@pytest.mark.parametrize(
    ("split_on", "ends", "endings"),
    [
        ("both", [3, 5, 7], ["terminated", "truncated", "unfinished"]),
        ("terminal", [3, 7], ["terminated", "unfinished"]),
        ("timeouts", [5, 7], ["truncated", "unfinished"]),
    ],
)
def test_d4rl_example(stored, split_on, ends, endings):
    with h5py.File("a.hdf5", "w") as file:
        file.update(FLAT | {"terminals": np.arange(7) == 2, "timeouts": np.arange(7) == 4})
        file["metadata/algorithm"] = "SAC"
    store = stored("a.hdf5", split_on=split_on)
    assert (store.episode_ends.tolist(), [episode.ending for episode in store]) == (ends, endings)
    assert [flags.nonzero()[0].tolist() for flags in store.read(["done", "truncated"]).values()] == [[2], [4]]
    assert store.metadata == {"metadata/algorithm": "SAC"}


def test_many_episodes_of_one_step_are_warned_of(cli):
    np.savez("a.npz", **FLAT | {"terminals": np.arange(7) > 1})
    assert "4 of 5 episodes have one step" in cli("inspect", "a.npz").text


@pytest.fixture(scope="module")
def sound_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    torch.save(PICKLED["tensors"], folder / "a.pt")
    torch.save(PICKLED["tensors"], folder / "b.pt", _use_new_zipfile_serialization=False)
    np.savez(folder / "c.npz", **FLAT)
    np.save(folder / "d.npy", np.array(ROWS))
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    files |= {f"{p}.pkl": pickle.dumps(PICKLED["named tuples in a deque in an object"], p) for p in (0, 2, 5)}
    return files | {
        "e.json": TEXT.encode(),
        "f.jsonl": LINES.encode(),
        "g.pkl.gz": gzip.compress(files["2.pkl"]),
    }


def read_or_refuse(name):
    """The inspection of a file, or None after a refusal that names it. Any other exception fails."""
    try:
        return epistore.inspect(name, workers=1)
    except epistore.DataError as error:
        assert name in str(error)  # noqa: PT017
        return None


def with_other_bytes(content, rng):
    content = bytearray(content)
    for place in rng.integers(0, len(content), rng.integers(1, 4)):
        content[place : place + rng.integers(0, 3)] = rng.bytes(rng.integers(0, 3))
    return bytes(content)


def actions_in(name):
    """By a reader that is not ours. It raises if the file is not sound."""
    text = Path(name).read_bytes()
    if name.endswith(".npy"):
        with warnings.catch_warnings(action="ignore"):
            return np.load(name)[:, 9:12]
    if name.endswith(".json"):
        return [step["act"] for step in json.loads(text)]
    return [json.loads(line)["act"] for line in text.splitlines() if line.strip()]


@pytest.mark.parametrize("name", ["c.npz", "g.pkl.gz", "d.npy", "e.json", "f.jsonl"])
def test_mangled_bytes_are_refused_or_read_as_they_stand(sound_files, stored, name):
    rng, refusals = np.random.default_rng(0), 0
    for _ in range(30):
        Path(name).write_bytes(with_other_bytes(sound_files[name], rng))
        if read_or_refuse(name) is None:
            refusals += 1
        elif name in ("c.npz", "g.pkl.gz"):  # these have checksums
            assert_holds(stored(name), EXPECTED)
        else:
            np.testing.assert_array_equal(stored(name).read("action")["action"], actions_in(name))
    assert 0 < refusals < 30


@pytest.mark.parametrize("name", ["a.pt", "b.pt", "0.pkl", "2.pkl", "5.pkl"])
def test_a_mangled_pickle_is_refused_or_keeps_its_steps(sound_files, name):
    """No other reader is safe on these, so only their length is checked."""
    rng, steps = np.random.default_rng(0), []
    for _ in range(40):
        Path(name).write_bytes(with_other_bytes(sound_files[name], rng))
        report = read_or_refuse(name)
        steps.append(report and report.steps)
    assert set(steps) == {None, 7}


@pytest.mark.parametrize("name", ["b.pt", "5.pkl", "d.npy"])
def test_one_changed_number_changes_only_its_place(sound_files, stored, name):
    Path(name).write_bytes(sound_files[name].replace(ACT[4, 1].tobytes(), np.float64(0.25).tobytes()))
    store = stored(name).read(["obs/state", "action"])
    np.testing.assert_array_equal(store["action"], np.where(ACT[4, 1] == ACT, 0.25, ACT))
    np.testing.assert_array_equal(store["obs/state"], OBS[:7])


def test_a_file_that_is_cut_off_anywhere_is_refused(sound_files):
    for name in sorted(sound_files.keys() - {"f.jsonl"}):  # whose first lines are a sound file
        for size in np.linspace(1, len(sound_files[name]) - 1, 8, dtype=int):
            Path(name).write_bytes(sound_files[name][:size])
            assert read_or_refuse(name) is None, (name, size)


VALUES = st.recursive(
    st.sampled_from([0, 1, 0.5, True, None, "x", [], [1, 2], [[1.5, 2], [3, 4]], np.zeros((2, 2)), ROWS[0]]),
    lambda inner: (
        st.lists(inner, max_size=5)
        | st.tuples(inner, inner, inner)
        | st.dictionaries(st.sampled_from(["obs", "act", "rew", "done", "data", "values", "info", 1]), inner)
    ),
)


@settings(max_examples=300)
@given(value=VALUES)
def test_any_structure_is_refused_or_has_no_invented_actions(value):
    if report := read_or_refuse(save("a.pkl", value)):
        action = report.fields["action"]
        assert report.steps > 0
        assert {*np.ravel(action.min), *np.ravel(action.max)} <= {0, 0.5, 1, 1.5, 2, 3, 4, *ROWS[0]}


def test_real_hopper(shared, stored):
    (path,) = (shared / "pickle/cs285-hopper").iterdir()
    store = stored(path)
    names = {"observation": "obs/state", "next_observation": "next_obs/state", "terminal": "done"}
    assert (len(store), store.steps) == (2, 2000)
    with warnings.catch_warnings(action="ignore"):  # NumPy 1 wrote it
        assert_holds(
            store, [{names.get(k, k): v for k, v in e.items()} for e in pickle.loads(path.read_bytes())]
        )


def test_real_objects_of_a_class_that_is_not_installed(shared, stored):
    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            return Holder if module.startswith("imitation") else super().find_class(module, name)

    (path,) = (shared / "pickle/imitation-pendulum").iterdir()
    with path.open("rb") as file:
        expected = Unpickler(file).load()
    store = stored(path)
    assert (len(store), store.steps) == (56, 11200)
    assert_holds(store, [{"obs/state": e.obs[:-1], "action": e.acts, "reward": e.rews} for e in expected])
    np.testing.assert_array_equal([e.final["obs/state"] for e in store], [e.obs[-1] for e in expected])


def test_real_environments_side_by_side(shared, stored, cli):
    (path,) = (shared / "pickle/dt-minigrid").iterdir()
    assert "100 steps in each of 30 environments" in cli("inspect", path, status=1).err
    store, data = stored(path, items="envs"), pickle.loads(path.read_bytes())["data"]
    infos = store.read("infos")["infos"].reshape(30, 100)
    for step, env in np.ndindex(100, 30):
        own, given = json.loads(infos[env, step]), data["infos"][step]
        if given and given["_final_observation"][env]:
            assert own["final_observation"]["image"] == given["final_observation"][env]["image"].tolist()
        else:
            assert own == {}
    data = {key: np.array(data[key]) for key in ("actions", "dones", "truncated")}
    np.testing.assert_array_equal(store.read("action")["action"].ravel(), data["actions"].T.ravel())
    ends = (data["dones"] | data["truncated"] | (np.arange(100) == 99)[:, None]).T.ravel()
    np.testing.assert_array_equal(store.episode_ends, np.flatnonzero(ends) + 1)


def test_real_d4rl(shared, stored):
    (path,) = (shared / "d4rl/maze2d-umaze").iterdir()
    assert "Every reward is 0" in " ".join(epistore.inspect(path).notes)
    store = stored(path)
    assert (len(store), store.steps, store.episode(0).steps) == (137, 10000, 1)
    assert (store.episode(-1).steps, store.episode(-1).ending) == (159, "unfinished")
    with h5py.File(path) as file:
        for name, field in store.fields.items():
            if name != "rtg":
                np.testing.assert_array_equal(
                    store.read(name)[name], file[field.source_name or name], strict=True
                )
