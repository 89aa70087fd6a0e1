"""Any combination of edits gives what the slow reference gives."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import epistore
from epistore.schemas.edits import Edit
from epistore.schemas.episodes import ENDINGS
from tests.support import edits as slow
from tests.support.edits import write_edits


def _edited(rng, demos):
    """Draws options, and gives them with the demos that they should leave."""
    options, numbered = {}, dict(enumerate(demos))

    def pick(*items):
        return items[rng.integers(len(items))]

    if pick(True, False):
        gone = int(rng.integers(4))
        options["exclude"] = pick(gone, f"demo_{gone}")
        del numbered[gone]
    if pick(True, False):
        options["drop_findings"] = "duplicate"
        del numbered[5]
    if pick(True, False):
        rows = [Edit(0, drop=True)]
        numbered.pop(0, None)
        for number in (1, 2, 3):
            start, stop = int(rng.integers(3)), pick(None, len(demos[number].steps) - int(rng.integers(4)))
            task, split = pick(None, "wipe, then dry"), pick(None, "train", "valid")
            rows.append(Edit(pick(number, f"demo_{number}"), False, start, stop, task, split))
            if demo := numbered.get(number):
                demo = replace(demo, task=task or demo.task, split=split or demo.split)
                numbered[number] = slow.cut(demo, start, stop)
        options["edits"] = Path(pick("edits.csv", "edits.json"))
        write_edits(options["edits"], rows)
    demos = list(numbered.values())
    if pick(True, False):
        options["task"] = "stack"
        demos = [replace(demo, task=demo.task or "stack") for demo in demos]
    if pick(True, False):
        key, by = pick("action", "obs/state", "obs/camera", "reward"), pick(-2, -1, 1, 2)
        options["shift"] = {key: by}
        demos = [slow.shift(demo, key, by) for demo in demos]
    if pick(True, False):
        options["trim_idle"] = True
        demos = [slow.trim_idle(demo) for demo in demos]
    if pick(True, False):
        hz, summed = pick(30, 20, 10, 9, 7.5, 29.97), pick((), (0, 2))
        options |= {"resample": hz, "sum_actions": summed}
        demos = [slow.resample(demo, 30, hz, summed) for demo in demos]
    if pick(True, False):
        action, state = pick([2, 0], [1], [0, 1, 2]), pick([1, 0], [1])
        options["select"] = {"action": action, pick("state", "obs/state"): state}
        demos = [slow.changed(demo, "action", lambda row: row[action]) for demo in demos]
        demos = [slow.changed(demo, "obs/state", lambda row: row[state]) for demo in demos]
    if pick(True, False):
        degrees, flip = pick(None, 90, 180, 270), pick(None, "vertical", "horizontal")
        options |= {"rotate": degrees, "flip": flip}
        demos = [slow.changed(d, "obs/camera", lambda frame: slow.turn(frame, degrees, flip)) for d in demos]
    if pick(True, False):
        fit, side = pick(("crop", 4), ("pad", 6))
        options |= {"resize": (side, side), "fit": fit}
        demos = [slow.changed(demo, "obs/camera", lambda frame: slow.square(frame, fit)) for demo in demos]
    return options, demos


@pytest.mark.parametrize("seed", range(40))
def test_edits_equal_the_reference(stored, seed):
    rng = np.random.default_rng(seed)
    demos = [
        slow.record(rng, f"demo_{n}", rng.integers(12, 20), *rng.integers(0, 6, 2), "train" if n else "valid")
        for n in range(5)
    ]
    demos[2] = replace(demos[2], task="lift")
    demos.append(replace(demos[4], name="demo_5"))
    source = slow.write("demos.hdf5", demos)
    if seed % 2:
        source = stored(source).path
    options, expected = _edited(rng, demos)
    store = stored(source, **options, gamma=0.5)

    episodes = store.episodes
    assert list(episodes.names) == [demo.name for demo in expected]
    assert list(episodes.tasks) == [demo.task for demo in expected]
    for place, demo in enumerate(expected):
        found = store.read([*demo.steps[0], "rtg"], episodes.starts[place], episodes.ends[place])
        for key in demo.steps[0]:
            np.testing.assert_allclose(found[key], slow.column(demo, key), atol=1e-12, err_msg=key)
        for key, final in demo.final.items():
            np.testing.assert_array_equal(store.read_final(key, np.array([place]))[0], final)
        assert found["rtg"][0] == pytest.approx(sum(s["reward"] * 0.5**t for t, s in enumerate(demo.steps)))
        assert ENDINGS[episodes.endings[place]] == demo.ending
        assert [name for name, members in episodes.splits.items() if place in members] == [demo.split]
    assert store.metadata.get("fps") == options.get("resample")
    assert epistore.verify(store, against=source, workers=1).findings == []
