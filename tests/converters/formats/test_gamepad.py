import io
import shlex
import shutil
import tarfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import epistore
from tests.support.gamepads import ORDER, packed, random_controls, table, write_chunk
from tests.support.recordings import assert_holds
from tests.support.videos import numbered, numbers_in, write_video

CHUNKS = [random_controls(30, seed) for seed in range(4)]


def actions(chunks):
    return [{"action": packed(controls)} for controls in chunks]


@pytest.fixture
def shard(tmp_path):
    """Chunk 1 has both tables, of other dtypes, and chunk 2 has no metadata keys."""
    root, video = tmp_path / "in" / "SHARD_0000", {"duration": 0.5, "start_frame": 90}
    write_chunk(root, "--id", 0, CHUNKS[0], game="celeste", controller_type="ps4", original_video=video)
    write_chunk(root, "--id", 1, CHUNKS[3])
    other = {name: values.astype(bool) if values.ndim == 1 else values for name, values in CHUNKS[1].items()}
    write_chunk(
        root, "--id", 1, other, "processed", game="Doom", chunk_size=30, original_video={"duration": 1}
    )
    write_chunk(root, "zz", 7, CHUNKS[2])
    return root


def test_the_public_layout_as_folders_and_archives(stored, shard):
    archive = shutil.make_archive("SHARD_0000", "gztar", shard.parent, shard.name)
    for source in (shard.parent, shard, archive):
        store = stored(source)
        assert_holds(store, actions(CHUNKS[:3]))
        assert (store.game_mapping, store.game_ids.tolist()) == ({"Doom": 1, "celeste": 2}, [2, 1, 0])
        first = store.episode(0)
        assert (first.name, first.game, first.attributes["controller_type"]) == (
            "--id_chunk_0000",
            "celeste",
            "ps4",
        )
        assert (first.attributes["fps"], first.attributes["original_video"]["start_frame"]) == (60, 90)
        assert store.fields["action"].columns[:21] == tuple(ORDER.split())
    assert_holds(stored(shard, gamepad_table="raw"), actions([CHUNKS[0], CHUNKS[3], CHUNKS[2]]))
    assert_holds(stored(shard / "zz/zz_chunk_0007"), actions(CHUNKS[2:3]))


def test_an_archive_beside_its_unpacked_folder(cli, shard):
    shutil.make_archive(shard, "gztar", shard.parent, shard.name)
    assert "same steps" in cli("inspect", shard.parent, status=1).err


def test_many_chunks_on_several_workers(stored, tmp_path, monkeypatch):
    monkeypatch.setattr("epistore.converters.formats.gamepad.source._BATCH", 2)
    for number in range(20):
        write_chunk(tmp_path / "shard", "v", number, CHUNKS[number % 4])
    assert_holds(stored("shard", workers=2), actions(CHUNKS * 5))


def test_inspect(cli, shard):
    found = cli("inspect", shard, "--json").json["gamepad"]
    everything = np.vstack([packed(c) for c in CHUNKS[:3]])
    assert {name: game["hours"] for name, game in found["games"].items()} == pytest.approx(
        {"celeste": 0.5 / 3600, "Doom": 1 / 3600, "unconditional": None}
    )
    assert found["buttons"]["SOUTH"] == pytest.approx(everything[:, 18].mean())
    assert found["sticks"]["j_left_y"] == [2 * everything[:, 22].min() - 1, 2 * everything[:, 22].max() - 1]
    assert "RIGHT_UP never" in cli("inspect", shard).text


def test_game_ids_stay_the_same_with_a_mapping(cli, stored, shard):
    first = stored(shard)
    later = stored(shard / "--id/--id_chunk_0000", game_mapping=first.path)
    assert (later.game_mapping, later.game_ids.tolist()) == (first.game_mapping, [2])
    Path("games.json").write_text('{"unconditional": 0, "Celeste": 5, "Doom": 9}', "utf-16")
    error = cli("convert", shard, "-o", "a.zarr", "--game-mapping", "games.json", status=1).err
    assert "lacks 'celeste'" in error
    merged = stored([first, stored(shard, game="Apex")])
    assert merged.game_ids.tolist() == [3, 2, 0, 1, 1, 1]


def test_drop_idle(cli, shard):
    still = {
        name: values * (np.arange(30) == 3).reshape(-1, *[1] * (values.ndim - 1))
        for name, values in CHUNKS[0].items()
    }
    write_chunk(shard, "zz", 8, still | {"j_left": still["j_left"] * 0.9 + 0.05})
    assert cli("inspect", shard, "--json").json["gamepad"]["idle_share"] == pytest.approx(29 / 120)
    assert "zz_chunk_0008" in cli("convert", shard, "-o", "a.zarr", "--drop-idle", 0.95).text
    assert_holds(epistore.open("a.zarr"), actions(CHUNKS[:3]))


LEFT, RIGHT = [[-1, 1], [0.5, 0.25]], [[0, 0], [1, -0.5]]
SMALL = {"south": [1, 0], "left_trigger": [0, 0.75], "dpad_up": [0, 1], "j_left": LEFT, "j_right": RIGHT}
SMALL = {name: np.array(values) for name, values in SMALL.items()}


def axes(*names):
    return dict(zip(names, np.hstack([LEFT, RIGHT]).T, strict=True))


@pytest.mark.parametrize(
    "columns",
    [
        {"A": [True, False], "LT": [0, 0.75], "DPad Up": [0, 1], **axes("LX", "LY", "RX", "RY")},
        {
            "btn_cross": [1.0, 0],
            "L2": [0, 0.75],
            "up": [0, 1],
            **axes("left_stick_x", "left_stick_y", "j_right.x", "j_right.y"),
        },
        {
            "X": [1, 0],
            "Circle": [0, 0],
            "Square": [0, 0],
            "Triangle": [0, 0],
            "l2": [0, 0.75],
            "dpad_up": [0, 1],
        }
        | {
            name: [{"y": float(y), "x": float(x)} for x, y in rows]
            for name, rows in (("J_LEFT", LEFT), ("right_stick", RIGHT))
        },
    ],
)
def test_other_names_and_forms(stored, columns):
    pl.DataFrame(columns, strict=False).write_parquet("a.parquet")
    assert_holds(stored("a.parquet"), actions([SMALL]))


def test_map_other_columns_and_episodes(cli):
    columns = {"jump": [1, 0, 1], "episode": [7, 7, 9], "game_label": ["a", "a", None], "hp": [3, 2, 1]}
    pl.DataFrame(columns | {"move": [[0.0, 1.0]] * 3}).write_parquet("a.parquet")
    assert "--map" in cli("inspect", "a.parquet", status=1).err
    assert (
        "kept as fields: hp"
        in cli("convert", "a.parquet", "-o", "a.zarr", "--map", "jump=A,move=j_left").text
    )
    store = epistore.open("a.zarr")
    assert ([e.game for e in store], store.episode(0)["hp"].tolist()) == (["a", None], [3, 2])
    assert store.episode(1)["action"][0, 18:].tolist() == [1, 0, 0, 0.5, 1, 0.5, 0.5]


def test_own_buttons_and_the_older_layout(stored):
    table(SMALL).write_parquet("a.parquet")
    store = stored("a.parquet", buttons="up,A", layout="sticks-first")
    assert store.episode(0)["action"].tolist() == [[0, 1, 0.5, 0.5, 0, 1], [0.75, 0.625, 1, 0.25, 1, 0]]
    assert store.episode(0)["left_trigger"].tolist() == [0, 0.75]
    assert store.metadata["gamepad"] == {"layout": "sticks-first", "buttons": ["DPAD_UP", "SOUTH"]}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("w,a,s,d", "w,a,s,d"),
        ("W,A,S,D,X", "W,A,S,D,X"),
        ("left,right,space,south", "left,right,space,SOUTH"),
        ("a,b,z,l,r,turbo", "SOUTH,EAST,z,l,r,turbo"),
        ("x,circle,square,triangle", "SOUTH,EAST,WEST,NORTH"),
    ],
)
def test_a_button_is_named_by_the_company_it_keeps(stored, given, expected):
    pressed = np.eye(given.count(",") + 1, dtype=int)
    np.savetxt("keys.csv", pressed, "%d", ",", header=given, comments="")
    store = stored("keys.csv", buttons=given)
    assert store.metadata["gamepad"]["buttons"] == expected.split(",")
    np.testing.assert_array_equal(store.episode(0)["action"][:, :-4], pressed)


def test_the_a_of_wasd_is_no_gamepad_button_unless_mapped(stored):
    Path("keys.csv").write_text("w,a,s,d,lx,ly\n0,1,0,0,0,0\n1,0,0,0,0,0\n")
    episode = stored("keys.csv").episode(0)
    assert (episode["a"].tolist(), episode["action"][:, 18].tolist()) == ([1, 0], [0, 0])
    assert stored("keys.csv", map=["a=SOUTH"]).episode(0)["action"][:, 18].tolist() == [1, 0]


CSV = "south,left_trigger,dpad_up,lx,ly,rx,ry\n1,0,0,-1,1,0,0\n0,0.75,1,0.5,0.25,1,-0.5\n"
SEMICOLONS = CSV.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "content",
    [
        CSV.upper().encode("utf-8-sig"),
        f"sep=;\nSession of 3.4.2026;;;;;;\n;;;;;;\n{SEMICOLONS}\n;;;;;;\n".replace("\n", "\r\n").encode(
            "cp1252"
        ),
        f"Résumé, 2026\n\n{CSV}".replace(",", "\t").replace("\n", "\n\n").encode("utf-16"),
        CSV.replace("\n", ",\r").replace(",", " , ").encode(),
        ('"' + SEMICOLONS.replace(";", '","').replace("\n", '"\n"')[:-1]).encode(),
        b'a,lt,up,j_left,j_right\nTRUE,0,False,"[-1, 1]",[0. 0.]\nFALSE,.75,true,"(0.5,0.25)",[ 1.  -0.5]\n',
    ],
)
def test_csv_as_spreadsheets_save_it(stored, content):
    Path("a.csv").write_bytes(content)
    store = stored("a.csv")
    assert_holds(store, actions([SMALL]))
    assert list(store.fields) == ["action"]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (
            "0,0,0,0,1.5,0,0",
            "field ly, row 2: 1.5 is outside -1 ... 1.\nGive the range of the raw values, such as --stick",
        ),
        ("0,0,0,0,,0,0", "field ly, row 2: a value is null"),
        ("0,0,0,0,nan,0,0", "field ly, row 2: nan is outside"),
        ("0,0,0,0", "field ly, row 2: a value is null"),
        ("0,0,0,0,n/a,0,0", "field ly, row 2: expected a number, but found 'n/a'"),
        ("0,255,0,0,0,0,0", "--trigger-range"),
        ("2,0,0,0,0,0,0", "field south, row 2: SOUTH must be 0 or 1"),
        ("0,0,0,0,0,0,0,9", "row 2: line 4 has 8 cells"),
    ],
)
def test_a_bad_row(cli, row, words):
    Path("a.csv").write_text(CSV + row)
    assert words in cli("convert", "a.csv", "-o", "a.zarr", status=1).err


def test_a_bad_chunk_among_many_is_named_or_skipped(cli, shard):
    folder = write_chunk(shard, "zz", 8, CHUNKS[0])
    sticks = pl.Series("j_left", [[0.0, 0.0]] * 17 + [[0.0, None]] * 13)
    table(CHUNKS[0]).with_columns(sticks).write_parquet(folder / "actions_raw.parquet")
    assert "zz_chunk_0008/actions_raw.parquet, field j_left, row 17" in cli("inspect", shard, status=1).err
    [skipped] = cli("convert", shard, "-o", "a.zarr", "--skip-bad", "--json").json["skipped"]
    assert "zz_chunk_0008" in skipped["file"]
    assert_holds(epistore.open("a.zarr"), actions(CHUNKS[:3]))


@pytest.mark.parametrize("row", ["0,5;-16.384", "0.5;-16,384", "0,5;-16\xa0384"])
def test_marks_between_thousands(stored, row):
    Path("a.csv").write_text(f"lt;lx\n{row}\n")
    assert stored("a.csv", stick_range=32768).episode(0)["action"][0, [9, 21]].tolist() == [0.5, 0.25]


def test_games_that_differ_only_in_spelling_are_warned_of(cli):
    Path("a.csv").write_text("game,south\nCeleste,1\nceleste.,0\n")
    assert "'Celeste' and 'celeste.'" in cli("inspect", "a.csv").text


@pytest.mark.parametrize(("given", "raw"), [("32767", [-32768, -32767, 32767]), ("0:255", [0, 0, 255])])
def test_stick_range(stored, given, raw):
    pl.DataFrame({"lx": raw, "rt": [0, 51, 255]}).write_csv("a.csv")
    action = stored("a.csv", stick_range=given, trigger_range=255).episode(0)["action"]
    assert (action[:, 21].tolist(), action[:, 16].tolist()) == ([0, 0, 1], pytest.approx([0, 0.2, 1]))


@pytest.mark.parametrize(
    ("name", "link"), [("../out.json", ""), ("/out.json", ""), ("a/b.json", "../../out")]
)
def test_a_member_that_leaves_the_archive(cli, tmp_path, name, link):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = tarfile.SYMTYPE if link else tarfile.REGTYPE, link
    with tarfile.open("a.tar.gz", "w:gz") as archive:
        archive.addfile(member, io.BytesIO())
    assert (
        f"'{name}' has a path that leaves the archive"
        in cli("convert", "a.tar.gz", "-o", "a.zarr", status=1).err
    )
    assert [path.name for path in tmp_path.rglob("*")] == ["a.tar.gz"]


@pytest.mark.parametrize("kind", ["gztar", "tar"])
def test_a_cut_off_archive(cli, shard, kind):
    path = Path(shutil.make_archive("a", kind, shard))
    with tarfile.open(path) as archive:
        keep = archive.getmembers()[-3].offset if kind == "tar" else -5
    path.write_bytes(path.read_bytes()[:keep])
    assert "cut off" in cli("inspect", path, status=1).err


def test_frames_from_the_original_video_cropped_and_blanked(cli, stored, tmp_path):
    def screen(number):
        frame = np.full((64, 128, 3), 200, np.uint8)
        frame[16:48, 32:] = numbered(number)
        frame[40:48, 32:64] = 255  # the controller
        return frame

    write_video(tmp_path / "videos/Some title [--id].mp4", map(screen, range(300)))
    boxes = {
        "bbox_controller_overlay": [64, 80, 64, 16],
        "bbox_game_area": {"xtl": 0.25, "ytl": 0.25, "xbr": 1, "ybr": 0.75},
    }
    for number, start in enumerate((187, 55)):
        video = {"video_id": "--id", "resolution": [128, 256], "start_frame": start, "duration": 0.5}
        write_chunk(tmp_path / "shard", "--id", number, CHUNKS[0], original_video=video, **boxes)
    store = stored("shard", videos="videos", resize="32x48")
    frames = store.read("obs/frames")["obs/frames"]
    assert (frames.shape, store.manifest.encodings["obs/frames"]) == ((60, 32, 48, 3), "jpeg")
    assert numbers_in(frames) == [*range(187, 217), *range(55, 85)]
    assert frames[:, 25:, :14].max() < 30
    assert "obs/frames" not in stored("shard").fields
    upright = stored("shard", videos="videos", resize="48x32", fit="pad", rotate=90, images="raw")
    lit_columns = upright.read("obs/frames")["obs/frames"].any((0, 1, 3))
    assert np.flatnonzero(lit_columns).tolist() == list(range(8, 24))

    write_chunk(tmp_path / "shard", "--id", 2, CHUNKS[0], original_video=video | {"start_frame": 271})
    assert "shorter than the log" in cli("inspect", "shard", "--videos", "videos", status=1).err
    write_chunk(tmp_path / "shard", "--id", 2, CHUNKS[0], original_video={"video_id": "../videos/x"})
    assert "has no video named" in cli("inspect", "shard", "--videos", "videos", status=1).err


def test_a_video_beside_the_log(cli, stored, tmp_path):
    write_video(tmp_path / "in/run.mp4", map(numbered, range(30)))
    table(CHUNKS[0] | {"episode": np.arange(30) // 20}).write_parquet("in/run.parquet")
    store = stored("in", images="lossless")
    assert numbers_in(store.episode(1)["obs/frames"]) == list(range(20, 30))
    assert not any("Ignored" in note for note in store.manifest.notes)
    write_video(tmp_path / "in/run.mp4", map(numbered, range(29)))
    assert "it has 29 frames" in cli("inspect", "in", status=1).err


def test_the_real_log_by_the_command_in_the_docs(shared, cli):
    page = (Path(__file__).parents[3] / "docs/gamepad.md").read_text()
    (command,) = (line for line in page.splitlines() if line.startswith("$ epistore convert joystick.csv"))
    path = shared / "gamepad/tensorkart/joystick.csv"
    assert "--columns" in cli("inspect", path, status=1).err
    cli(*(path if word == "joystick.csv" else word for word in shlex.split(command)[2:]))
    store, rows = epistore.open("kart.zarr"), np.loadtxt(path, delimiter=",")
    controls = epistore.unpack_gamepad(store.episode(0)["action"])
    assert (len(store), store.steps) == (1, 200)
    np.testing.assert_allclose(controls["j_left"], rows[:, 1:3], atol=1e-6, rtol=0)
    np.testing.assert_array_equal(controls["buttons"][:, [18, 20, 14]], rows[:, 3:])
