"""JSON Lines that are read in batches give what they give when read whole."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import epistore
from epistore.converters.containers import json_lines
from epistore.converters.formats.logs import json as json_logs


def steps():
    return [
        {
            "obs": [n, n + 0.5, -n],
            "action": [n, 1],
            "reward": n if n < 30 else n + 0.5,
            "done": n % 10 == 9,
            "task": f"task {n // 10}",
        }
        for n in range(50)
    ]


def episodes():
    return [
        {key: [step[key] for step in steps()[n : n + 10]] for key in steps()[0]} for n in range(0, 50, 10)
    ]


def write(path, values, newline="\n", encoding="utf-8"):
    lines = (value if isinstance(value, str) else json.dumps(value) for value in values)
    data = newline.join(lines).encode(encoding)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(json_lines, "BATCH_BYTES", 300)


@pytest.fixture
def never_whole(monkeypatch, small_batches):
    monkeypatch.setattr(json_logs, "_scan_whole", lambda *_: pytest.fail("it was read whole"))


@pytest.mark.parametrize("make", [steps, episodes])
@pytest.mark.parametrize(
    ("name", "newline", "encoding"),
    [("a.jsonl", "\n", "utf-8"), ("a.jsonl.gz", "\r\n\r\n", "utf-8-sig"), ("a.jsonl", "\r", "utf-16")],
)
def test_lines_stream(tmp_path, stored, never_whole, make, name, newline, encoding):
    store = stored(write(tmp_path / name, make(), newline, encoding))
    assert store.episodes.lengths.tolist() == [10] * 5
    assert list(store.episodes.tasks) == [f"task {n}" for n in range(5)]
    for field, key in (("obs/state", "obs"), ("action", "action"), ("reward", "reward")):
        np.testing.assert_array_equal(store.read([field], 0, 50)[field], [step[key] for step in steps()])


@pytest.mark.parametrize("bad", ['{"obs": [1,', {**steps()[33], "obs": [1]}, {"obs": [1, 2, 3]}])
def test_a_bad_line_is_named_by_its_row_in_the_file(tmp_path, stored, small_batches, bad):
    path = write(tmp_path / "a.jsonl", [*steps()[:33], bad, *steps()[34:]])
    with pytest.raises(epistore.DataError) as raised:
        stored(path)
    assert raised.value.row == 33
    store = stored(path, skip_bad=True)
    assert store.read(["action"], 0, 40)["action"][::10, 0].tolist() == [0, 10, 20, 40]


def test_steps_that_change_on_the_way_are_an_error(tmp_path, stored, monkeypatch):
    monkeypatch.setattr(json_lines, "BATCH_BYTES", 1)
    lines = steps()[:40] + [step | {"obs": [1, 2]} for step in steps()[40:]]
    with pytest.raises(epistore.DataError, match="row 40: expected 3 numbers"):
        stored(write(tmp_path / "a.jsonl", lines))


def test_an_integer_is_not_rounded_by_floats_of_another_batch(tmp_path, stored, small_batches):
    lines = steps()
    lines[0]["reward"] = 2**53 + 1
    with pytest.raises(epistore.DataError, match="would be rounded"):
        stored(write(tmp_path / "a.jsonl", lines))


def test_json_over_many_lines_is_not_json_lines(stored, small_batches, tmp_path):
    path = Path(tmp_path / "a.json")
    path.write_text(json.dumps(steps(), indent=1))
    assert stored(path).episodes.lengths.tolist() == [10] * 5
