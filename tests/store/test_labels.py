import numpy as np
import zarr

import epistore
from epistore.schemas.episodes import Episodes
from tests.support.recordings import random_episodes


def test_tables_with_different_labels_join_and_divide():
    first = Episodes.of([1, 2], games=["b", None])
    second = Episodes.of([3], labels={"robot": ["arm"]})
    joined = Episodes.concat([first, second])
    assert joined.labels == {"game": ["b", None, None], "robot": [None, None, "arm"]}
    assert joined.take(np.array([2, 0])).games == [None, "b"]
    assert second.games == [None]


def test_a_store_numbers_each_label_and_keeps_it_through_a_copy(stored, monkeypatch):
    labels = {"game": ["b", "a", None], "robot/kind": [None, "arm", "arm"]}
    plain = Episodes.of
    with monkeypatch.context() as patch:
        patch.setattr(Episodes, "of", lambda *args, **more: plain(*args, **more).replace(labels=labels))
        store = stored(random_episodes([3, 4, 5]))
    copy = stored(store.path)
    assert [episode.labels for episode in copy] == [
        {"game": "b"},
        {"game": "a", "robot/kind": "arm"},
        {"robot/kind": "arm"},
    ]
    root = zarr.open_group(copy.path, mode="r")
    assert root["meta/game"][:].tolist() == copy.game_ids.tolist() == [2, 1, 0]
    assert root["meta/labels/robot%252Fkind"][:].tolist() == [0, 1, 1]
    assert root.attrs["epistore"]["label_mappings"] == {"robot/kind": {"arm": 1}}
    assert epistore.verify(copy, store.path).ok
