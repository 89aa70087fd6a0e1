import numpy as np
import pytest

import epistore
from benchmarks.arms import demonstrations
from epistore.jobs.inspect.checks.run import run_checks
from epistore.schemas.progress import Progress
from tests.support.motions import sound_episodes
from tests.support.recordings import random_episodes, write_robomimic

RATE = 20
MOTION = [
    "lag",
    "jitter",
    "spike",
    "field_jump",
    "stuck_joint",
    "unused_gripper",
    "late_start",
    "pause",
    "idle_end",
]


def written(episodes):
    return write_robomimic("a.hdf5", episodes, attributes={"fps": RATE})


def hints(path, **options):
    return [hint for hint in epistore.inspect(path, **options).hints if hint.kind in MOTION]


def measures(stored, episodes):
    return run_checks(stored(written(episodes)), False, 1, Progress()).measures


def state_of(episode):
    return episode["obs/pos" if "obs/pos" in episode else "obs/state"]


def lag(episode, steps=4):
    episode["action"] = np.concatenate([episode["action"][steps:], episode["action"][-1:].repeat(steps, 0)])


def jitter(episode):
    state_of(episode)[80:, 1] += np.random.default_rng(0).normal(0, 0.03, len(episode["action"]) - 80)


def spike(episode):
    episode["action"][80, 1] += 0.7


def field_jump(episode):
    state_of(episode)[80:, 1] += 0.4


def stuck_joint(episode):
    state_of(episode)[80:, 1] = state_of(episode)[80, 1]


def unused_gripper(episode):
    for name in {"action", "obs/state", "obs/gripper"} & set(episode):
        episode[name][:, -1] = episode[name][0, -1]


def wait(episode, step, count):
    for name, values in episode.items():
        held = values[step : step + 1].repeat(count, 0)
        if name == "action" and "obs/pos" in episode:
            held[:, :6] = 0
        episode[name] = np.concatenate([values[:step], held, values[step:]])


def late_start(episode):
    wait(episode, 0, 24)


def pause(episode):
    wait(episode, 80, 60)


def idle_end(episode):
    for name in episode:
        episode[name] = episode[name][:161]
    wait(episode, 160, 50)


@pytest.mark.parametrize("deltas", [False, True], ids=["positions", "deltas"])
@pytest.mark.parametrize(
    ("plant", "in_action", "step", "words"),
    [
        (lag, True, 0, "has a lag of 5."),
        (jitter, False, 80, "dimension 1 from step"),
        (spike, True, 80, "at step 80 of action, dimension 1"),
        (field_jump, False, 80, "dimension 1: from"),
        (stuck_joint, False, 80, "dimension 1 stuck at"),
        (unused_gripper, True, 0, "action, dimension 6 stays"),
        (late_start, True, 0, "is idle for its first"),
        (pause, True, 80, "pauses for 6"),
        (idle_end, True, 160, "idle for its last 5"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_each_is_found_where_it_was_planted(monkeypatch, deltas, plant, in_action, step, words):
    episodes = demonstrations(8, RATE, deltas=deltas)
    plant(episodes[5])
    path = written(episodes)
    [hint] = hints(path)
    field = "action" if in_action else "obs/pos" if deltas else "obs/state"
    assert (hint.kind, hint.severity, hint.episode, hint.field) == (plant.__name__, "hint", 5, field)
    assert abs(hint.step - step) <= 6
    assert words in hint.message
    monkeypatch.setattr("epistore.jobs.inspect.hints.tracks._BATCH_VALUES", 100)
    assert hints(path) == [hint]


@pytest.mark.parametrize(
    "episodes",
    [
        demonstrations(30, RATE),
        demonstrations(30, RATE, deltas=True, noise=0.003),
        sound_episodes(),
        random_episodes([1, 2, 3, 19, 20, *range(50, 150, 3)]),
    ],
    ids=["positions", "deltas", "wraps and flips", "random"],
)
def test_sound_episodes_have_none(episodes):
    assert hints(written(episodes)) == []


def test_values_that_are_not_finite_are_no_motion():
    episodes = demonstrations(6, RATE)
    episodes[1]["obs/state"][40:120] = np.nan
    episodes[2]["action"][50, 2] = np.inf
    episodes[3]["obs/state"][:, 0] = np.nan
    assert hints(written(episodes)) == []


def test_a_warning_is_not_repeated_as_a_hint():
    episodes = demonstrations(6, RATE)
    wait(episodes[1], 0, 100)
    episodes[2]["obs/state"][90:, :6] += 0.5
    report = epistore.inspect(path := written(episodes))
    assert [(found.kind, found.episode) for found in report.findings] == [("jump", 2), ("idle_start", 1)]
    assert hints(path) == []


def test_a_task_that_needs_no_gripper_is_not_flagged():
    episodes = demonstrations(20, RATE)
    for number, episode in enumerate(episodes):
        episode["task"] = "push the box" if number < 3 else "lift the cup"
        if number < 4:
            unused_gripper(episode)
    assert [(hint.kind, hint.episode) for hint in hints(episodes)] == [("unused_gripper", 3)]


def test_the_edits_that_hints_name_mend_them():
    episodes = demonstrations(8, RATE)
    for number, plant in enumerate([late_start, idle_end, spike]):
        plant(episodes[number])
    path = written(episodes)
    remedies = {hint.kind: hint.remedy for hint in hints(path)}
    assert "--trim-idle" in remedies["late_start"]
    assert "--trim-idle" in remedies["idle_end"]
    assert "--drop-findings spike" in remedies["spike"]
    assert hints(path, trim_idle=True, drop_findings=["spike"]) == []


@pytest.mark.parametrize("deltas", [False, True], ids=["positions", "deltas"])
@pytest.mark.parametrize("steps", [-2, 5])
def test_a_lag_of_the_whole_dataset_is_a_note_whose_flag_mends_it(cli, deltas, steps):
    episodes = demonstrations(5, RATE, deltas=deltas, delay=0.001)
    for episode in episodes:
        rows = np.arange(len(episode["action"]))
        episode["action"] = episode["action"][(rows + steps).clip(0, rows[-1])]
    text = cli("inspect", written(episodes)).text
    assert f"--shift action={-steps} makes the lag one step" in text
    assert "the lag" not in cli("inspect", "a.hdf5", "--shift", f"action={-steps}").text


@pytest.mark.parametrize("batch", [100, 100_000])
def test_a_pause_is_whole_across_the_pieces_of_a_long_episode(monkeypatch, batch):
    episodes = demonstrations(1, RATE)
    wait(episodes[0], 70, 200)
    path = written(episodes)
    [whole] = [hint for hint in hints(path) if hint.kind == "pause"]
    monkeypatch.setattr("epistore.jobs.inspect.hints.tracks.PIECE_STEPS", 150)
    monkeypatch.setattr("epistore.jobs.inspect.hints.tracks._BATCH_VALUES", batch)
    assert [hint for hint in hints(path) if hint.kind == "pause"] == [whole]


def test_measures(stored):
    time = np.arange(100.0)
    waves = np.sin(time / 4) + np.sin(time / 7)
    actions = [time / 50, time % 2, np.minimum(time, 60) / 30, waves, waves, waves[:3]]
    delays = [1, 1, 1, 1, 3, 1]
    episodes = [
        {"action": action[:, None], "obs/pos": action[(np.arange(len(action)) - delay).clip(0), None]}
        for action, delay in zip(actions, delays, strict=True)
    ]
    found = measures(stored, episodes)
    speeds = np.diff(waves)
    smoothness = 1 - np.abs(np.diff(speeds)).sum() / (np.abs(speeds[1:]) + np.abs(speeds[:-1])).sum()
    np.testing.assert_allclose(found["smoothness"][[0, 1, 3]], [1, 0, smoothness], atol=1e-4)
    np.testing.assert_allclose(found["idle_share"][[0, 1, 2, 5]], [0, 0, 0.4, np.nan], atol=0.015)
    np.testing.assert_allclose(found["lag"][3:], [1, 3, np.nan], atol=0.15)


def test_a_real_arm_that_waits_at_both_ends(shared):
    found = hints(shared / "lerobot/v30-rebot")
    assert [(hint.kind, hint.step) for hint in found] == [("late_start", 0), ("idle_end", 702)]


@pytest.mark.parametrize(
    "name", ["logs/imitation-cartpole", "logs/sb2-expert-cartpole", "pickle/cs285-hopper"]
)
def test_real_logs_of_policies_have_none(shared, name):
    assert hints(shared / name) == []
