"""Step logs as CSV, parquet and Arrow tables."""

import gzip
import shutil
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

import epistore
from epistore.converters.containers.tables import table_files

LENGTHS = [5, 7, 4]
STEPS = sum(LENGTHS)
OBS = np.random.default_rng(0).normal(size=(STEPS, 3)).round(4)
ACTION = np.random.default_rng(1).normal(size=(STEPS, 2)).round(4)
IDS = np.repeat([7, 3, 9], LENGTHS)
COUNT = np.concatenate([np.arange(length) for length in LENGTHS])
DONE = np.roll(COUNT, -1) == 0


def spread(spelling, values):
    return {spelling.format(place): column for place, column in enumerate(values.T)}


def table(**marks):
    return pl.DataFrame(spread("obs_{}", OBS) | spread("action_{}", ACTION) | marks)


def column(store, name):
    return np.concatenate([store.episode(number)[name] for number in range(len(store.episodes))])


def check(store, lengths=LENGTHS):
    assert store.episodes.lengths.tolist() == lengths
    np.testing.assert_array_equal(column(store, "obs/state"), OBS)
    np.testing.assert_array_equal(column(store, "action"), ACTION)


def error_of(stored, path, **options):
    with pytest.raises(epistore.DataError) as caught:
        stored(path, **options)
    return caught.value


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(table_files, "_TEXT_BYTES", 256)
    monkeypatch.setattr(table_files, "_BATCH_BYTES", 128)
    monkeypatch.setattr(table_files, "_FIRST_ROWS", 2)


@pytest.mark.parametrize(
    ("obs", "action"),
    [("obs{}", "act{}"), ("obs[{}]", "action[{}]"), ("State {}", "Action-{}"), ("obs.x{}", "actions.{}")],
)
def test_numbered_columns_are_vectors(stored, obs, action):
    columns = dict(reversed(spread(obs, OBS).items())) | spread(action, ACTION)
    pl.DataFrame(columns | spread("next_obs_{}", OBS + 1) | {"Done": DONE}).write_csv("a.csv")
    check(store := stored("a.csv"))
    assert store.fields["action"].columns == (action.format(0), action.format(1))
    np.testing.assert_array_equal(column(store, "next_obs/state"), OBS + 1)


def test_named_parts_are_gathered_but_not_remarks(stored):
    parts = {"action_0": ACTION[:, 0], "action_grip": ACTION[:, 1], "action_log_prob": OBS[:, 0]}
    pl.DataFrame(dict(zip(("obs.y", "obs.x", "obs.v"), OBS.T, strict=True)) | parts).write_csv("a.csv")
    check(stored("a.csv"), [STEPS])


@pytest.mark.parametrize(
    "printed",
    [
        lambda row: str(row.tolist()),
        lambda row: str(tuple(row)),
        lambda row: str(row).replace(" ", "\n ", 1),
        lambda row: f"array({row.tolist()}, dtype=float32)",
        lambda row: f"tensor({row.tolist()}, device='cuda:0')",
    ],
)
def test_printed_cells(stored, small_batches, printed):
    cells = {"state": list(map(printed, OBS)), "action": list(map(printed, ACTION))}
    pl.DataFrame(cells | {"done": DONE}).write_csv("a.csv")
    check(stored("a.csv"))


WRITERS = {
    "a.parquet": pl.DataFrame.write_parquet,
    "a.feather": pl.DataFrame.write_ipc,
    "a.arrow": pl.DataFrame.write_ipc_stream,
    "a.tsv": lambda frame, path: frame.write_csv(path, separator="\t"),
    "excel.csv": lambda f, path: f.write_csv(path, separator=";", decimal_comma=True, include_bom=True),
    "pandas.csv": lambda frame, path: frame.with_row_index("").write_csv(path, quote_style="never"),
    "a.csv.gz": lambda frame, path: Path(path).write_bytes(gzip.compress(frame.write_csv().encode())),
}


@pytest.mark.parametrize("name", WRITERS)
def test_however_it_was_saved(stored, small_batches, name):
    WRITERS[name](table(done=DONE), name)
    check(store := stored(name))
    assert set(store.fields) == {"obs/state", "action", "done"}
    assert store.fields["done"].dtype == "bool"


def test_lists_and_structs(stored):
    action = pl.DataFrame({"x": ACTION[:, 0], "grip": ACTION[:, 1]}).to_struct()
    pl.DataFrame({"observation.state": OBS.tolist(), "action": action, "episode": IDS}).write_parquet(
        "a.parquet"
    )
    check(stored("a.parquet"))


@pytest.mark.parametrize(
    "marks", [{"Episode ID": IDS}, {"traj": IDS.astype(str)}, {"step": COUNT + 1}, {"time": COUNT / 30}]
)
def test_marks_of_episodes(stored, marks):
    table(**marks).write_csv("a.csv")
    check(stored("a.csv"))


def test_interleaved_rows_and_files(stored, small_batches):
    mixed = table(episode=IDS, step=COUNT).sort("step", maintain_order=True)
    mixed.write_csv("a.csv")
    check(stored("a.csv"))
    Path("parts").mkdir()
    for number, part in enumerate(mixed.iter_slices(6)):
        part.write_parquet(f"parts/{number}.parquet")
    check(stored("parts"))


def test_rows_out_of_order_follow_their_counter(stored):
    table(episode=IDS, step=COUNT)[[1, 0, 2, 3, 4, *range(5, STEPS)]].write_csv("a.csv")
    check(stored("a.csv"))


@pytest.mark.parametrize("marks", [{}, {"episode": IDS * 0}, {"episode": IDS * 0, "step": COUNT}])
def test_a_table_for_each_episode(stored, marks):
    Path("runs").mkdir()
    for number, rows in enumerate(np.split(np.arange(STEPS), np.cumsum(LENGTHS)[:-1])):
        table(**marks)[rows].write_csv(f"runs/{number}.csv")
    Path("runs/summary.csv").write_text("episode,return\n0,1.5\n1,2.5\n")
    check(stored("runs"))


def test_actions_as_words_and_tasks(stored):
    Path("a.csv").write_text("episode,task,state,action\n0,go,1,up\n0,go,2,left\n1,stay,3,up\n")
    Path("b.csv").write_text("episode,task,state,action\n5,go,1,down\n5,go,2,up\n")
    store = stored(["a.csv", "b.csv"])
    labels = store.fields["action"].labels
    assert [labels[number] for number in column(store, "action")[:, 0]] == ["up", "left", "up", "down", "up"]
    assert list(store.episodes.tasks) == ["go", "stay", "go"]


def test_a_last_row_without_an_action_is_the_final_observation(stored):
    Path("a.csv").write_text("episode,obs,action,reward\n0,1,5,0\n0,2,6,1\n0,3,,\n1,4,7,0\n1,5,,\n")
    store = stored("a.csv")
    assert store.episodes.lengths.tolist() == [2, 1]
    assert [store.episode(number).final["obs/state"] for number in (0, 1)] == [3, 5]


def test_whole_numbers_may_get_fractions_later(stored, small_batches):
    Path("a.csv").write_text("obs,action,speed\n" + "1,2,3\n" * 200 + "1.5,2.5,\n")
    store = stored("a.csv")
    assert column(store, "action")[-2:, 0].tolist() == [2, 2.5]
    np.testing.assert_array_equal(column(store, "speed")[-2:], [3, np.nan])


@pytest.mark.parametrize(("cell", "words"), [("oops", "found 'oops'"), ("", "empty")])
def test_a_bad_cell_is_named_and_can_be_skipped(stored, small_batches, cell, words):
    text = table(episode=IDS).write_csv().replace(str(OBS[10, 1]), cell).replace("\n", "\n\n", 1)
    Path("a.csv").write_text(text)
    error = error_of(stored, "a.csv")
    assert (error.line, error.field) == (13, "obs_1")
    assert words in error.cause
    assert stored("a.csv", skip_bad=True).episodes.lengths.tolist() == [5, 4]


def test_an_abridged_array_is_refused(stored):
    Path("a.csv").write_text("obs,action\n[1. 2. ... 8. 9.],1\n[1. 2. ... 8. 9.],0\n")
    assert "'...'" in error_of(stored, "a.csv").cause


@pytest.mark.parametrize(
    ("delimiter", "header"), [(",", ""), (" ", ""), (",", "0,1,2,3,4,5")], ids=["commas", "spaces", "pandas"]
)
def test_no_header(stored, delimiter, header):
    np.savetxt("a.csv", np.c_[OBS, ACTION, DONE], delimiter=delimiter, header=header, comments="")
    assert error_of(stored, "a.csv").flags[0] == "--row-layout"
    check(stored("a.csv", row_layout="obs:3,act:2,done:1"))


def test_flags_name_single_columns_and_whole_vectors(stored):
    pl.DataFrame(spread("q_{}", np.c_[OBS, ACTION])).write_csv("a.csv")
    check(stored("a.csv", action_keys="q_3,q_4", map=["q=obs"]), [STEPS])


@pytest.mark.parametrize(
    ("header", "row", "format"),
    [
        ("left_x,left_y,left_z,action", "0.1,0.2,0.3,1", "table"),
        ("x,y,left,right,action", "3,4,0,1,2", "table"),
        ("l1,l2,r1,r2,action", "0.3,12.5,0.2,7.5,1", "table"),
        ("left_x,left_y", "0.1,0.2", "gamepad"),
        ("a,b,lx,ly,action", "0,1,0.1,0.2,3", "gamepad"),
        ("j_left_x,j_left_y,action", "0.1,0.2,3", "gamepad"),
    ],
)
def test_a_gamepad_takes_evidence(stored, header, row, format):
    Path("a.csv").write_text(f"{header}\n{row}\n{row}\n")
    assert stored("a.csv").origins[0].format == format


def test_a_row_for_each_episode(stored):
    columns = {"observations": OBS, "actions": ACTION, "rewards": OBS[:, 0]}
    cuts = np.cumsum(LENGTHS)[:-1]
    lists = {name: [part.tolist() for part in np.split(values, cuts)] for name, values in columns.items()}
    pl.DataFrame(lists).write_parquet("a.parquet")
    check(stored("a.parquet"))


def test_pictures_and_durations_in_parquet(stored):
    frame = np.full((32, 32, 3), 9, np.uint8)
    Image.fromarray(frame).save("a.png")
    images = [{"bytes": Path("a.png").read_bytes(), "path": None}] * 2
    waits = [timedelta(seconds=1.5)] * 2
    pl.DataFrame({"front": images, "action": [1, 2], "wait": waits}).write_parquet("a.parquet")
    store = stored("a.parquet")
    np.testing.assert_array_equal(column(store, "obs/front"), [frame, frame])
    assert column(store, "wait").tolist() == [1.5, 1.5]


def test_rllib(stored, shared):
    store = stored(shared / "tables/rllib-cartpole")
    assert (len(store.episodes), store.episodes.steps, store.episodes.lengths[-1]) == (4, 609, 9)


@pytest.mark.parametrize(("last", "rewards"), [("", [1, 2]), ("9", [0, 1, 2])])
def test_an_empty_first_reward(stored, last, rewards):
    rows = [f"{n},0.1,7,\n{n},0.2,8,1\n{n},0.3,{last},2\n" for n in range(2)]
    Path("a.csv").write_text("episode,obs,action,reward\n" + "".join(rows))
    assert [episode["reward"].tolist() for episode in stored("a.csv")] == [rewards] * 2


def test_an_archive_of_tables_is_to_be_unpacked(stored):
    Path("logs").mkdir()
    Path("logs/a.csv").write_text("obs,action,reward\n0.1,7,1\n0.2,8,2\n")
    error = error_of(stored, shutil.make_archive("all", "gztar", "logs"))
    assert ("Unpack it" in error.remedy, error.flags) == (True, [])
    assert next(iter(stored("logs")))["action"].ravel().tolist() == [7, 8]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_long_file_s_byte_order_mark_outweighs_the_flag(stored, small_batches, encoding):
    text = pl.DataFrame(spread("obs_{}", OBS) | spread("action_{}", ACTION)).write_csv()
    Path("a.csv").write_text(text, encoding="utf-8-sig")
    check(stored("a.csv", encoding=encoding), [STEPS])


def test_a_long_file_may_have_the_marks_of_excel_and_dos(stored, small_batches):
    table = pl.DataFrame(spread("obs_{}", OBS) | spread("action_{}", ACTION) | {"done": DONE})
    text = "sep=;\n" + table.write_csv(separator=";") + "\x1a"
    assert len(text) > table_files._TEXT_BYTES
    Path("a.csv").write_text(text)
    check(stored("a.csv"))
