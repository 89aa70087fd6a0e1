import json
from pathlib import Path


def said(*turns):
    """Messages from `"user: Hello"`."""
    return [dict(zip(("role", "content"), turn.split(": ", 1), strict=True)) for turn in turns]


def write_rows(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path(path)


def plain(item):
    """An item whose tensors are lists."""
    return json.loads(json.dumps(item, default=lambda tensor: tensor.tolist()))
