"""The same text gives the same result however it is encoded, and damaged text is refused."""

import json
from pathlib import Path

import pytest

from epistore.converters.containers.tables.spreadsheet import read_csv
from epistore.schemas.source import Account

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
# Libraries that guess from statistics take some of these, as UTF-8, for Windows-1252.
WORDS = ["Größe", "“€”", "1\xa0234 °C", "□\t△", "Ã©", "日本語", '<meta charset="cp1251">']


def table(data):
    return read_csv(data, "a.csv", Account())


def saved(content):
    yield from (content.encode(encoding) for encoding in UNICODE)
    yield from (f"\ufeff{content}".encode(encoding) for encoding in ("utf-16-be", "utf-32-be"))


@pytest.mark.parametrize("word", WORDS)
def test_json_in_every_encoding(stored, word):
    episode = {"obs": [[0.5], [1.5]], "action": [[1], [2]], "reward": [0, 1], "task": word}
    Path("logs").mkdir()
    for number, data in enumerate(saved(json.dumps([episode | {"seed": 0}], ensure_ascii=False))):
        Path(f"logs/{number}.json").write_bytes(data)
    assert [episode.task for episode in stored("logs")] == [word] * 10


@pytest.mark.parametrize("word", WORDS)
def test_csv_in_every_encoding(word):
    for data in saved(f"t;x {word}\r\n1;0,5\r\n"):
        assert table(data).to_dicts() == [{"t": 1, f"x {word}": 0.5}]


def test_csv_in_a_windows_code_page():
    data = "t;Größe “€”\r\n1\xa0234;0,5\r\n".encode("cp1252")
    assert table(data).to_dicts() == [{"t": 1234, "Größe “€”": 0.5}]
    title = "記録、一\n".encode("shift_jis")  # with a byte that Windows-1252 lacks
    assert table(title + b"a,b,c,d\n1,2,3,4\n").rows() == [(1, 2, 3, 4)]


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.json", b'[\n{"obs": [1], "action": [2], "task": "caf\xc3"}]', "line 2 is not valid UTF-8"),
        ("a.csv", "south,lx,ly,rx,ry\n1,0,0,0,0\n".encode("utf-16")[:-1], "not valid UTF-16"),
        ("a.csv", b"\xef\xbb\xbfsouth,lx,ly,rx,ry,game\n1,0,0,0,0,caf\xc3\n", "not valid UTF-8"),
    ],
)
def test_damaged_text_is_refused(cli, name, data, words):
    Path(name).write_bytes(data)
    assert words in cli("inspect", name, status=1).err


@pytest.mark.parametrize(
    ("encoding", "game"), [("Shift-JIS", "レース"), ("cp1251", "Гонка"), ("cp1252", "Café")]
)
def test_a_guessed_encoding_is_named(cli, encoding, game):
    content = f"south,j_left_x,j_left_y,game\n1,0.1,0.2,{game}\n"
    Path("a.csv").write_bytes(content.encode(encoding))
    Path("marked.csv").write_bytes(content.encode("utf-8-sig"))
    taken = "latin-1" if encoding == "Shift-JIS" else "cp1252"
    assert f"a.csv is not UTF-8, and is read as {taken}" in cli("inspect", "a.csv").text
    report = cli("inspect", "a.csv", "marked.csv", "--encoding", encoding, "--json")
    assert list(report.json["game_mapping"]) == [game]
    assert "guess" not in report.out
    assert "guess" not in cli("inspect", "a.csv", "--encoding", taken).out


def test_a_wrong_encoding_is_refused(cli):
    Path("a.csv").write_bytes("south,j_left_x,j_left_y,game\n1,0,0,Café\n".encode("cp1252"))
    assert "not valid SHIFT_JIS" in cli("inspect", "a.csv", "--encoding", "sjis", status=1).err
    assert "no text encoding" in cli("inspect", "a.csv", "--encoding", "base64", status=2).err


@pytest.mark.parametrize("encoding", UNICODE[2:])
def test_a_byte_order_mark_alone(cli, caplog, encoding):
    for data in ("\ufeff".encode(encoding), b"\xef\xbb\xbf"):
        Path("a.csv").write_bytes(data)
        cli("inspect", "a.csv", status=1)
    assert not caplog.records


def test_large_integers_keep_every_digit():
    big, account = 2**53 + 1, Account()
    data = f"a;b;c;d;e\n{big};{2**63 + 1};[{big}, 1];{big};{2**70 + 1}\n1;1;[2, 3];0,5;1\n".encode()
    assert read_csv(data, "a.csv", account).row(0) == (big, 2**63 + 1, [big, 1], str(big), str(2**70 + 1))
    assert ["kept as text" in finding.message for finding in account.findings] == [True, True]


@pytest.mark.parametrize(
    ("cells", "row"), [(["0.1", "0.2", "(0.5)", "(0.5)", "(0.5)"], 2), (["(0.5)"] * 2, 0)]
)
def test_bracketed_negatives_are_refused_at_their_row(cli, cells, row):
    Path("a.csv").write_text("south,j_left_x,j_left_y\n" + "".join(f"1,{cell},0\n" for cell in cells))
    error = " ".join(cli("inspect", "a.csv", status=1).err.split())
    assert f"row {row}" in error
    assert "'(0.5)'" in error


def test_json_lines_that_were_joined_keep_their_marks(stored):
    steps = [json.dumps({"obs": [n, 0.5], "action": n, "reward": 1.0}) + "\n" for n in range(6)]
    Path("a.jsonl").write_bytes(
        "".join(steps[:3]).encode("utf-8-sig") + "".join(steps[3:]).encode("utf-8-sig")
    )
    assert stored("a.jsonl").read(["action"], 0, 6)["action"].ravel().tolist() == list(range(6))
