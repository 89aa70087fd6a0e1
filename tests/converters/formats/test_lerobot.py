import json
import shutil

import av
import numpy as np
import polars as pl
import pytest

import epistore
from tests.support.language import add_language, spoken
from tests.support.recordings import assert_holds, random_episodes
from tests.support.robots import CAMERA, decoded, encoded, write_lerobot
from tests.support.videos import numbered, numbers_in, set_display_matrix, write_video


def edit_info(root, **changes):
    path = root / "meta/info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("version", ["v2.0", "v2.1", "v3.0"])
def test_values_names_tasks_and_frames(stored, tmp_path, version):
    episodes = random_episodes()
    store = stored(write_lerobot(tmp_path / "set", episodes, version, video=True))
    assert_holds(store, episodes)
    assert numbers_in(store.read("obs/top")["obs/top"]) == list(range(42))
    assert ([e.task for e in store], store.fields["task_index"].labels) == (
        ["push", "pull", "push"],
        ("push", "pull"),
    )
    assert (store.fields["action"].columns, store.metadata["fps"]) == (tuple("abcd"), 30)
    assert (store.fields["obs/top"].source_name, store.manifest.splits) == (CAMERA, {"train": 3})


def test_fifty_episodes_in_one_video(stored, tmp_path, monkeypatch):
    monkeypatch.setattr("epistore.store.arrays.spec.CHUNK_BYTES", 300_000)
    lengths = np.random.default_rng(0).integers(8, 40, 50)
    root = write_lerobot(tmp_path / "set", random_episodes(lengths), video=True, fps=29)
    assert numbers_in(stored(root).read("obs/top")["obs/top"]) == list(range(lengths.sum()))

    for table in ("meta/episodes", "data"):  # with an episode deleted, the video has more than the rows
        path = root / table / "chunk-000/file-000.parquet"
        pl.read_parquet(path.read_bytes()).filter(pl.col("episode_index") != 20).write_parquet(path)
    expected = np.delete(np.arange(lengths.sum()), np.s_[lengths[:20].sum() : lengths[:21].sum()])
    assert numbers_in(stored(root).read("obs/top")["obs/top"]) == expected.tolist()


@pytest.mark.parametrize(("version", "frames"), [("v2.1", 8), ("v3.0", 41)])
def test_a_video_one_frame_short(cli, tmp_path, version, frames):
    root = write_lerobot(tmp_path / "set", random_episodes(), version, video=True)
    path = write_video(min(root.rglob("*.mp4")), map(numbered, range(frames)), 30)
    assert f"{path} is short: it has {frames} frames" in cli("convert", root, "-o", "a.zarr", status=1).err
    if version == "v3.0":  # no episode of that video can be trusted
        assert "no usable episodes" in cli("inspect", root, "--skip-bad", status=1).err
    else:
        assert cli("inspect", root, "--skip-bad", "--json").json["episodes"] == 2


def test_a_camera_with_no_files_or_with_some(cli, tmp_path):
    root = write_lerobot(tmp_path / "set", random_episodes(), "v2.1", video=True)
    min(root.rglob("*.mp4")).unlink()
    assert "episode_000000.mp4 is missing" in cli("inspect", root, status=1).err
    shutil.rmtree(root / "videos")
    report = cli("inspect", root, "--json").json
    assert (report["left_out"], CAMERA in report["findings"][0]["message"]) == (["obs/top"], True)


@pytest.mark.parametrize(
    "template",
    ["../{episode_index}.parquet", "/etc/passwd", "{episode_index.__class__}", "{episode_index:999999999d}"],
)
def test_a_template_cannot_leave_the_folder(cli, tmp_path, template):
    edit_info(write_lerobot(tmp_path / "set", random_episodes(), "v2.1"), data_path=template)
    error = cli("inspect", "set", "--skip-bad", status=1).err
    assert "leaves the dataset's folder" in error or "cannot be filled" in error


def test_rows_that_disagree_with_the_metadata(cli, tmp_path):
    path = write_lerobot(tmp_path / "set", random_episodes()) / "data/chunk-000/file-000.parquet"
    pl.read_parquet(path.read_bytes()).tail(-1).write_parquet(path)
    assert "episode_000000: it has 8 rows, but meta/ gives it 9" in cli("inspect", "set", status=1).err


def test_images_in_parquet(stored, tmp_path):
    episodes = random_episodes(camera=True)
    rows = []
    for episode in episodes:
        frames = episode.pop("obs/front")
        depth = frames[..., 0].astype(np.uint16) * 200
        images = {
            "obs/images.png": (frames, "PNG"),
            "obs/images.jpeg": (frames, "JPEG"),
            "obs/images.depth": (depth, "PNG"),
        }
        rows.append(
            episode
            | {n: [{"bytes": encoded(f, kind), "path": None} for f in v] for n, (v, kind) in images.items()}
        )
        jpegs = np.stack([decoded(encoded(frame)) for frame in frames])
        episode |= {"obs/png": frames, "obs/depth": depth, "obs/jpeg": jpegs}
    store = stored(write_lerobot(tmp_path / "set", rows))
    assert_holds(store, episodes)
    assert store.read_jpeg("obs/jpeg", 9, 10) == [rows[1]["obs/images.jpeg"][0]["bytes"]]
    assert [store.manifest.encodings[f"obs/{name}"] for name in ("png", "jpeg", "depth")] == [
        "lz4",
        "jpeg",
        "lz4",
    ]


def test_merging_numbers_tasks_and_subtasks_anew(stored, tmp_path):
    stores = []
    for number, (tasks, subtasks) in enumerate(
        [(("push", "pull"), ["reach", "grasp"]), (("lift", "push"), ["grasp", "wait"])]
    ):
        episodes = [
            e | {"subtask_index": np.arange(len(e["action"])) % 3 - 1} for e in random_episodes([3, 3])
        ]
        root = write_lerobot(tmp_path / str(number), episodes, tasks=tasks)
        pl.DataFrame({"subtask": subtasks, "subtask_index": [0, 1]}).write_parquet(
            root / "meta/subtasks.parquet"
        )
        stores.append(stored(root))
    merged = stored(stores)

    def texts(name):
        return [(*merged.fields[name].labels, None)[number] for number in merged.read(name)[name]]

    assert (
        texts("task_index")[::3] == [episode.task for episode in merged] == ["push", "pull", "lift", "push"]
    )
    assert texts("subtask_index") == [None, "reach", "grasp"] * 2 + [None, "grasp", "wait"] * 2


@pytest.mark.parametrize(
    ("folder", "episodes", "steps", "camera"),
    [
        ("v20-gr00t-picknplace", 5, 2096, "ego_view"),
        ("v21-g1-partial", 2, 736, "cam_high"),
        ("v30-rebot", 1, 871, None),
    ],
)
def test_real_datasets(shared, stored, folder, episodes, steps, camera):
    root = shared / "lerobot" / folder
    store = stored(root, skip_bad="partial" in folder, workers=2)
    assert (len(store), store.steps, all(episode.task for episode in store)) == (episodes, steps, True)
    table = pl.read_parquet(sorted(root.glob("data/*/*.parquet")))
    columns = {field.source_name or name: name for name, field in store.fields.items()}
    for column in table:
        np.testing.assert_array_equal(
            store.read(columns[column.name])[columns[column.name]], column.to_list()
        )
    if camera:
        with av.open(max(root.rglob("*.mp4"))) as video:
            frames = np.stack([frame.to_ndarray(format="rgb24")[::4, ::4] for frame in video.decode(video=0)])
        errors = np.abs(store.episode(-1)[f"obs/{camera}"][:, ::4, ::4] - frames.astype(np.int16))
        assert errors.mean((1, 2, 3)).max() < 2


def test_real_partial_download(shared):
    with pytest.raises(epistore.DataError, match="lists 100 episodes, but the data of 98 is missing"):
        epistore.inspect(shared / "lerobot/v21-g1-partial")


def test_subtasks_given_as_timed_texts(stored, tmp_path):
    root = write_lerobot(tmp_path / "set", random_episodes([5, 4]), fps=10)
    spoken = [("subtask", "reach", 0.1), ("plan", "think", 0.0), ("subtask", "grasp", 0.3)]
    texts = [dict(zip(("style", "content", "timestamp"), own, strict=True)) for own in spoken]
    table = root / "data/chunk-000/file-000.parquet"
    pl.read_parquet(table).with_columns(pl.Series("language_persistent", [texts] * 9)).write_parquet(table)
    edit_info(root, features={"language_persistent": {"dtype": "language"}})
    store = stored(root)
    labels = [*store.fields["subtask_index"].labels, None]
    assert [labels[n] for n in store.episode(0)["subtask_index"]] == [
        None,
        "reach",
        "reach",
        "grasp",
        "grasp",
    ]
    assert store.episode(1).attributes["language_persistent"] == texts
    pl.DataFrame({"subtask": ["reach"], "subtask_index": [0]}).write_parquet(root / "meta/subtasks.parquet")
    with pytest.raises(epistore.DataError, match="no subtask 'grasp'"):
        stored(root)


def edit_episodes(root, change):
    path = root / "meta/episodes/chunk-000/file-000.parquet"
    change(pl.read_parquet(path.read_bytes())).write_parquet(path)


@pytest.mark.parametrize("changed", [[0, 1, 2], [1], [2]])
def test_a_clip_may_end_on_its_last_frames_own_time(cli, stored, tmp_path, changed):
    root = write_lerobot(tmp_path / "set", random_episodes(), video=True)
    end = pl.col(f"videos/{CAMERA}/to_timestamp")
    edit_episodes(root, lambda rows: rows.with_columns(end - pl.col("episode_index").is_in(changed) / 30))
    assert numbers_in(stored(root).read("obs/top")["obs/top"]) == list(range(42))
    write_video(min(root.rglob("*.mp4")), map(numbered, range(41)), 30)
    assert "is short" in cli("inspect", root, status=1).err


def test_a_clip_that_lacks_a_frame_does_not_borrow_the_next(cli, tmp_path):
    root = write_lerobot(tmp_path / "set", random_episodes([5, 5]), video=True)
    times = {f"videos/{CAMERA}/from_timestamp": [0, 4 / 30], f"videos/{CAMERA}/to_timestamp": [4 / 30, 0.3]}
    edit_episodes(root, lambda rows: rows.with_columns(pl.DataFrame(times, strict=False)))
    write_video(min(root.rglob("*.mp4")), map(numbered, range(9)), 30)
    assert "it has 4 frames for 5 rows" in cli("inspect", root, status=1).err


def test_chunk_index_in_an_old_template(stored, tmp_path):
    root = write_lerobot(tmp_path / "set", episodes := random_episodes(), "v2.1", video=True)
    info = root / "meta/info.json"
    info.write_text(info.read_text().replace("episode_chunk", "chunk_index"))
    assert_holds(stored(root), episodes)


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_files_that_macos_leaves(stored, tmp_path, version):
    root = write_lerobot(tmp_path / "set", episodes := random_episodes(), version, video=True)
    for path in list(root.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\x16\7Mac OS X")
    assert_holds(stored(root), episodes)


def test_a_phones_video_is_upright(cli, tmp_path):
    root = write_lerobot(tmp_path / "set", random_episodes(), video=True)
    set_display_matrix(min(root.rglob("*.mp4")), 0, 1, -1, 0)  # a quarter turn clockwise
    assert "display matrix" in cli("convert", root, "-o", "a.zarr").text
    frames = epistore.open("a.zarr").read("obs/top")["obs/top"]
    assert numbers_in(np.rot90(frames, axes=(1, 2))) == list(range(42))


def test_language_columns_as_lerobot_types_them(stored, tmp_path):
    root = write_lerobot(tmp_path / "set", random_episodes([2, 1]))
    add_language(root, [spoken("reach", timestamp=0.0)], [[], [spoken("stop", tool_calls=['{"a": 1}'])], []])
    episode = stored(root).episode(0)
    assert episode.attributes["language_persistent"] == [spoken("reach", timestamp=0.0)]
    assert list(map(json.loads, episode["language_events"])) == [
        [],
        [spoken("stop", tool_calls=['{"a": 1}'])],
    ]
