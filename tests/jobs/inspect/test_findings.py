import numpy as np
import pytest

import epistore
from tests.support.motions import sound_episodes
from tests.support.recordings import write_robomimic


def put(field, place, value, everywhere=False):
    def plant(episodes):
        for episode in episodes if everywhere else episodes[2:3]:
            episode[field][place] = value(episode[field]) if callable(value) else value

    return plant


def missed_reset(episodes):
    for name in ("obs/pos", "next_obs/pos", "obs/turns", "obs/quat"):
        first = 70 - name.startswith("next")
        episodes[2][name][first:] = episodes[1][name.removeprefix("next_")][: 100 - first]


def rare_value(episodes):
    put("action", np.s_[:, 1], 0, everywhere=True)(episodes)
    put("action", (30, 1), 1)(episodes)


def freeze(episodes):
    for name in ("obs/pos", "obs/grip", "obs/turns", "obs/quat", "next_obs/pos"):
        episodes[2][name][:] = episodes[2][name.removeprefix("next_")][0].copy()


def shorten(episodes):
    episodes[2] = {name: values[:4] for name, values in episodes[2].items()}


PLANTS = [
    (put("action", (30, 1), np.inf), ("non_finite", "action", 2, 30)),
    (put("action", np.s_[:, 1], 3, everywhere=True), ("constant", "action", None, None)),
    (rare_value, ("nearly_constant", "action", 2, 30)),
    (put("obs/turns", (30, 1), 500), ("outlier", "obs/turns", 2, 30)),
    (missed_reset, ("jump", "obs/pos", 2, 70)),
    (lambda episodes: episodes.append(episodes[2]), ("duplicate", None, 6, None)),
    (put("obs/turns", np.s_[:], lambda turns: turns * 57.3), ("scale", "obs/turns", 2, None)),
    (freeze, ("frozen_state", "obs/grip", 2, 0)),
    (shorten, ("too_short", None, 2, None)),
    (put("action", np.s_[:40, :4], 0), ("idle_start", "action", 2, 0)),
    (put("obs/front", np.s_[30:33], 2), ("black_camera", "obs/front", 2, 30)),
    (put("obs/front", np.s_[30:70], lambda frames: frames[30]), ("frozen_camera", "obs/front", 2, 30)),
    (put("timestamp", np.s_[30:], lambda times: times[30:] + 0.05), ("timestamp", "timestamp", 2, 30)),
    (put("timestamp", 30, 0), ("timestamp", "timestamp", 2, 30)),
    (put("next_obs/pos", (30, 1), 0.5), ("next_obs", "next_obs/pos", 2, 30)),
    (lambda episodes: None, None),
]


def places(report):
    return [(f.kind, f.field, f.episode, f.step) for f in report.findings]


@pytest.mark.parametrize(
    ("plant", "expected"), PLANTS, ids=[place[0] if place else "none" for _, place in PLANTS]
)
def test_each_is_found_where_it_was_planted(stored, monkeypatch, plant, expected):
    plant(episodes := sound_episodes())
    source = write_robomimic("a.hdf5", episodes)
    assert places(epistore.inspect(stored(source, images="jpeg"))) == [expected] * bool(expected)
    monkeypatch.setattr("epistore.prep.blocks.BLOCK_BYTES", 1000)
    assert places(epistore.inspect(source)) == [expected] * bool(expected)


def in_other_units(episode, factor):
    for name in ("obs/pos", "next_obs/pos", "action"):
        episode[name] *= factor


def with_a_wild_value(episode):
    episode["obs/turns"][10, 1] = 1e9
    episode["action"][10, 1] = 1e9


@pytest.mark.parametrize(
    ("spoil", "kind"),
    [
        (lambda episode: in_other_units(episode, 57.3), "scale"),
        (lambda episode: in_other_units(episode, 1 / 57.3), "scale"),
        (with_a_wild_value, "outlier"),
    ],
    ids=["degrees", "radians", "spike"],
)
@pytest.mark.parametrize("number", [3, 4, 9, 11, 15], ids=["outlier", "jump", "idle", "camera", "none"])
def test_a_bad_episode_neither_hides_faults_nor_spreads_blame(monkeypatch, spoil, kind, number):
    plant, expected = PLANTS[number]
    plant(episodes := sound_episodes())
    spoil(episodes[4])
    monkeypatch.setattr("epistore.prep.blocks.BLOCK_BYTES", 10_000)
    found = places(epistore.inspect(write_robomimic("a.hdf5", episodes)))
    assert {place[0] for place in found if place[2] == 4} == {kind}
    assert [place for place in found if place[2] != 4] == ([expected] if expected else [])


def test_a_gripper_alone_that_snaps_shut_is_no_jump(stored):
    episodes = [
        {"obs": np.hstack([e["obs/grip"], e["obs/pos"][:, :1]]), "action": e["action"]}
        for e in sound_episodes()
    ]
    assert places(epistore.inspect(stored(episodes))) == []


def test_splits_strict_and_ignore(cli):
    episodes = sound_episodes(4)
    write_robomimic(
        "a.hdf5", [*episodes, episodes[0]], {"train": [0, 1, 2], "valid": [2, 3, 4], "half": [0, 3]}
    )
    overlap, twice = cli("inspect", "a.hdf5", "--json").json["findings"]
    assert (overlap["kind"], overlap["severity"], overlap["episode_name"]) == (
        "split_overlap",
        "error",
        "demo_2",
    )
    assert twice["message"].endswith("episode 0 (demo_0): they are in 'valid' and 'train'.")
    refused = cli("inspect", "a.hdf5", "--strict", "--ignore", "duplicate", status=1)
    assert "--strict refuses these findings. Mend the data, or add --ignore split_overlap." in refused.err
    assert "duplicate 1" in cli("inspect", "a.hdf5", "--strict", "--ignore", "duplicate,split_overlap").text
    assert "Did you mean 'duplicate'" in cli("inspect", "a.hdf5", "--ignore", "duplicates", status=2).err


def test_many_findings_fit_a_screen_and_frames_are_sampled(cli, stored, monkeypatch):
    monkeypatch.setattr("epistore.jobs.inspect.checks.cameras.SAMPLED_BYTES", 1 << 20)
    episodes = sound_episodes(120, 30)
    put("obs/front", np.s_[:], 0, everywhere=True)(episodes)
    put("timestamp", 9, 0, everywhere=True)(episodes)
    run = cli("inspect", stored(episodes).path)
    assert len(run.out.splitlines()) < 36
    assert "Over 98 more" in run.text
    assert "one step in 8" in run.text


def test_an_episode_is_plotted(cli, stored):
    action = np.stack([np.arange(8.0), [0, 0, np.nan, 0, 9, 0, 0, 0]], 1)
    path = stored([{"action": action}]).path
    text = cli("inspect", path, "--episode", 0).text
    assert "0 ▁▂▃▄▅▆▇█ 0 7 1 ▁▁!▁█▁▁▁ 0 9" in text
    assert "episodes are 0 to 0" in cli("inspect", path, "--episode", 1, status=2).err


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("d4rl/maze2d-umaze", {"unfinished", "too_short"}),
        ("robomimic/franka-reaching", {"idle_start", "constant"}),
        ("robomimic/isaaclab-stack-mimic", {"outlier"}),
        ("pickle/imitation-pendulum", set()),
        ("pickle/cs285-hopper", set()),
        ("lerobot/v30-rebot", set()),
    ],
)
def test_real_datasets_raise_no_false_alarms(shared, name, kinds):
    assert {finding.kind for finding in epistore.inspect(shared / name).findings} == kinds


@pytest.mark.parametrize(("shade", "kind"), [(0, "black_camera"), (100, "frozen_camera")])
def test_a_camera_that_never_shows_anything_is_to_be_left_out_instead_of_the_episodes(cli, shade, kind):
    episodes = sound_episodes(3)
    for episode in episodes:
        episode["obs/wrist"] = np.full_like(episode["obs/front"], shade)
    episodes[1]["obs/front"][:] = shade
    shown = cli("inspect", write_robomimic("a.hdf5", episodes)).text
    assert f"--drop-findings {kind} leaves such episodes out" in shown
    assert "--drop obs/wrist leaves the camera out" in shown
    assert "--drop obs/front" not in shown
    report = epistore.inspect("a.hdf5", drop="obs/wrist", drop_findings=kind)
    assert (report.episodes, report.findings) == (2, [])


@pytest.mark.parametrize(("shade", "kind"), [(0, "black_camera"), (100, "frozen_camera")])
def test_steps_are_to_be_cut_off_only_where_some_would_remain(shade, kind):
    episodes = sound_episodes(3)
    episodes[1]["obs/front"][:] = shade
    episodes[2]["obs/front"][30:70] = shade
    path = write_robomimic("a.hdf5", episodes)
    whole, partly = epistore.inspect(path, exclude="0").findings
    assert whole.remedy == f"--drop-findings {kind} leaves such episodes out."
    assert partly.remedy.startswith("--edits can cut these steps off")
    assert epistore.inspect(path, drop_findings=kind).episodes == 1
