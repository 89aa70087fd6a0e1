"""The same text gives the same result however it is encoded, and damaged text is refused."""

import json
from pathlib import Path

import pytest

from epistore.converters.containers.spreadsheet import read_csv

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
# Libraries that guess from statistics take some of these, as UTF-8, for Windows-1252.
WORDS = ["Größe", "“€”", "1\xa0234 °C", "□\t△", "Ã©", "日本語", '<meta charset="cp1251">']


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
        assert read_csv(data, (), []).to_dicts() == [{"t": 1, f"x {word}": 0.5}]


def test_csv_in_a_windows_code_page():
    data = "t;Größe “€”\r\n1\xa0234;0,5\r\n".encode("cp1252")
    assert read_csv(data, (), []).to_dicts() == [{"t": 1234, "Größe “€”": 0.5}]
    title = "記録、一\n".encode("shift_jis")  # with a byte that Windows-1252 lacks
    assert read_csv(title + b"a,b,c,d\n1,2,3,4\n", (), []).rows() == [(1, 2, 3, 4)]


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
