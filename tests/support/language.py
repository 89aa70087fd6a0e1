"""LeRobot's language columns, in the Arrow types that it writes them in."""

import json

import pyarrow as pa
import pyarrow.parquet as pq


def spoken(content, **others):
    return {
        "role": "user",
        "content": content,
        "style": "subtask",
        "camera": None,
        "tool_calls": None,
    } | others


def add_language(root, persistent, events):
    """Gives every row of a v3.0 dataset the `persistent` texts, and its own list of `events`."""
    members = dict.fromkeys(("role", "content", "style", "camera"), pa.string())
    path, info = root / "data/chunk-000/file-000.parquet", json.loads((root / "meta/info.json").read_text())
    table = pq.read_table(path)
    for name, rows, own in [
        ("language_persistent", [persistent] * len(table), members | {"timestamp": pa.float32()}),
        ("language_events", events, members),
    ]:
        plain, typed = (
            pa.list_(pa.struct(own | {"tool_calls": pa.list_(t)})) for t in (pa.string(), pa.json_())
        )
        table = table.append_column(name, pa.array(rows, plain).cast(typed))
        info["features"][name] = {"dtype": "language", "shape": [1], "names": None}
    pq.write_table(table, path)
    (root / "meta/info.json").write_text(json.dumps(info))
