"""RLDS converts to the values that tensorflow-datasets reads."""

import base64
import json

import imagecodecs
import numpy as np
import pytest

FAMILIES = ("numbers", "texts", "images", "image_files", "videos", "sequences", "optional")
RENAMED = {"is_terminal": "done", "action/terminate_episode": "source_action/terminate_episode"}
ACTION_PARTS = {
    "action/world_vector": slice(0, 3),
    "action/rotation_delta": slice(3, 6),
    "action/gripper_closedness_action": slice(6, 7),
}


def as_bytes(value):
    """Our texts as the peer saves them, with one character for each byte."""
    if isinstance(value, list):
        return [as_bytes(item) for item in value]
    if not isinstance(value, str):
        return value
    head, _, code = value.partition(",")
    return (base64.b64decode(code) if head == "data:;base64" else value.encode()).decode("latin-1")


def step_value(episode, rows, path, row):
    if path in ACTION_PARTS:
        return rows["action"][row][ACTION_PARTS[path]]
    name = RENAMED.get(path, path.replace("observation/", "obs/"))
    if name not in rows:
        assert "language_instruction" in name
        return episode.task or ""
    value = rows[name][row]
    if f"shapes/{path}" in rows:
        return value[tuple(map(slice, rows[f"shapes/{path}"][row]))]
    return value


def episode_value(episode, path):
    name = path.removeprefix("episode_metadata/")
    return (episode.attributes | episode.arrays).get(name)


def assert_same(ours, theirs, key):
    if theirs.dtype.kind == "U":  # JSON, of texts or of ragged lists
        theirs = json.loads(theirs.item())
        if isinstance(ours, str) and isinstance(theirs, list):
            ours = json.loads(ours)
        assert as_bytes(ours) == theirs, key
    elif isinstance(ours, list) and theirs.ndim == 4:  # a video beside the steps stays encoded
        frames = [imagecodecs.png_decode(as_bytes(url).encode("latin-1")) for url in np.ravel(ours).tolist()]
        np.testing.assert_array_equal(np.stack(frames).view(theirs.dtype), theirs, key, strict=True)
    elif isinstance(ours, np.ndarray | np.generic):  # a store gives a scalar one column
        np.testing.assert_array_equal(np.atleast_1d(ours), np.atleast_1d(theirs), key, strict=True)
    elif ours is None:  # an optional value is absent, for which they give the least number
        assert (theirs == np.finfo(theirs.dtype).min).all(), key
    else:
        assert (json.loads(ours) if isinstance(ours, str) else ours) == theirs.tolist(), key


def assert_holds(store, found):
    episodes = {episode.name.replace("valid_", "val_"): (episode, dict(episode)) for episode in store}
    places = {(name, str(row)) for name, (episode, _) in episodes.items() for row in range(episode.steps)}
    assert places == {(name, row) for name, row, _ in (key.split(":") for key in found) if row}
    for key, theirs in found.items():
        name, row, path = key.split(":")
        episode, rows = episodes[name]
        assert_same(
            step_value(episode, rows, path, int(row)) if row else episode_value(episode, path), theirs, key
        )


@pytest.mark.parametrize(
    "name", ["bridge", "generated-array-record", "generated-dict-actions", "generated-feature-kinds"]
)
def test_shared_datasets(peer, stored, shared, name):
    assert_holds(stored(shared / "rlds" / name), peer("tfds", "read", shared / "rlds" / name))


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_kind_of_feature(peer, stored, family, file_format):
    found = peer("tfds", "write", "dataset", family, file_format)
    assert_holds(stored("dataset", images="lossless"), found)
