"""Writers of picture files, and of Donkey Car tubs."""

import json

import numpy as np
from PIL import Image


def shade(number):
    """A frame that tells its number."""
    return np.full((16, 24, 3), number * 5 % 256, np.uint8)


def write_pictures(folder, names, first=0):
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(names, first):
        Image.fromarray(shade(number)).save(folder / name)


def tub_record(index, session=0):
    controls = {"user/angle": index / 64, "user/throttle": 0.5, "user/mode": "user"}
    return {
        "_index": index,
        "_session_id": f"day_{session}",
        "cam/image_array": f"{index}_cam.png",
    } | controls


def write_tub(folder, sessions, deleted=()):
    """A tub of version 2 with ten records in a catalog, and the episodes that it has if none is deleted."""
    owners = np.repeat(np.arange(len(sessions)), sessions)
    records = [tub_record(index, session) for index, session in enumerate(owners)]
    write_pictures(folder / "images", [record["cam/image_array"] for record in records])
    paths = []
    for start in range(0, len(records), 10):
        paths.append(f"catalog_{len(paths)}.catalog")
        (folder / paths[-1]).write_text(
            "".join(json.dumps(own) + "\n" for own in records[start : start + 10])
        )
    lines = [
        [],
        [],
        {},
        {},
        {"paths": paths, "deleted_indexes": list(deleted), "current_index": len(records)},
    ]
    (folder / "manifest.json").write_text("\n".join(map(json.dumps, lines)))
    episodes = []
    for session in range(len(sessions)):
        indexes = np.flatnonzero(owners == session)
        episodes.append(
            {
                "action": np.array([[index / 64, 0.5] for index in indexes]),
                "obs/cam/image_array": np.stack([shade(index) for index in indexes]),
                "_index": indexes,
                "_session_id": np.array([f"day_{session}"] * len(indexes), object),
                "user/mode": np.array(["user"] * len(indexes), object),
            }
        )
    return folder, episodes
