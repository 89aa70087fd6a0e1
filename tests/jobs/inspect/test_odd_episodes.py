"""The hints on lengths, tasks and colours."""

import h5py
import numpy as np
import pytest

import epistore
from epistore.jobs.inspect.hints.tasks import odd_tasks
from epistore.schemas.episodes import Episodes
from tests.support.recordings import write_robomimic

KINDS = ("aborted", "slow_episode", "missing_task", "task_typo", "swapped_colours")
TASK = "open the top drawer"


def scene(rng, steps, cube=(200, 30, 30), table=(150, 110, 70)):
    """A cube that slides over a table, in a light of its own."""
    frames = np.tile(np.array(table) * rng.uniform(0.8, 1.2), (steps, 12, 16, 1))
    for step, frame in enumerate(frames):
        frame[4:8, step % 12 : step % 12 + 4] = cube
    return (frames + rng.normal(0, 2, frames.shape)).clip(0, 255).astype(np.uint8)


def demos(lengths=(40, 44, 37, 48, 41, 35, 43, 39), cameras=(), tasks=None, change=None):
    rng = np.random.default_rng(0)
    episodes = [
        {"action": rng.normal(size=(steps, 2))} | {f"obs/{name}": scene(rng, steps) for name in cameras}
        for steps in lengths
    ]
    if change:
        change(episodes)
    write_robomimic("demos.hdf5", episodes)
    with h5py.File("demos.hdf5", "a") as file:
        for number, task in enumerate(tasks or ()):
            if task is not None:
                file[f"data/demo_{number}"].attrs["task"] = task
    return "demos.hdf5"


def hints(path, **options):
    report = epistore.inspect(path, workers=1, **options)
    return [(hint.kind, hint.field, hint.episode) for hint in report.hints if hint.kind in KINDS]


def swap(name, numbers):
    def change(episodes):
        for number in numbers:
            episodes[number][name] = episodes[number][name][..., ::-1]

    return change


PLANTS = {
    "aborted": {"lengths": (40, 44, 12, 48, 41, 35)},
    "slow_episode": {"lengths": (40, 44, 120, 48, 41, 35)},
    "missing_task": {"tasks": [TASK, TASK, None, *[TASK] * 5]},
    "task_typo": {"tasks": [TASK, TASK, "open the top drawr", *[TASK] * 5]},
    "swapped_colours": {"cameras": ["front"], "change": swap("obs/front", [2])},
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_planted_fault_is_found_and_can_be_dropped(kind, stored):
    path = demos(**PLANTS[kind])
    assert hints(path) == [(kind, "obs/front" if kind == "swapped_colours" else None, 2)]
    names = stored(path, drop_findings=kind).episodes.names
    assert "demo_2" not in names
    assert len(names) == epistore.inspect(path).episodes - 1


def test_sound_demos_have_no_hints():
    assert hints(demos(cameras=["front", "wrist"], tasks=[TASK] * 8)) == []


def test_a_length_is_judged_against_its_own_task():
    lengths = (30, 32, 29, 31, 33, 120, 125, 118, 122, 30)
    assert hints(demos(lengths, tasks=["reach"] * 5 + ["stack"] * 5)) == [("aborted", None, 9)]


def test_the_lengths_of_an_rl_log_vary_by_nature():
    ends = np.cumsum([200, 200, 30, 200, 200, 200])
    rows = np.random.default_rng(0).normal(size=(ends[-1], 3))
    terminals = np.isin(np.arange(len(rows)), ends - 1)
    np.savez("log.npz", observations=rows, actions=rows[:, :2], rewards=rows[:, 0], terminals=terminals)
    assert hints("log.npz") == []
    with_task = epistore.inspect("log.npz", task="lift the cube").hints
    assert [(hint.kind, hint.episode) for hint in with_task] == [("aborted", 2)]


@pytest.mark.parametrize(
    ("usual", "other", "count", "is_typo"),
    [
        ("pick up the red cube", "pick up teh red cube", 1, True),
        ("pick up the red cube", "pick up the red cub", 1, True),
        ("pick up the red cube", "pick up the red cuve", 1, True),
        ("pick up the red cube", "pickk up the red cube", 1, True),
        ("pick up the red cube", "pick up the the red cube", 1, True),
        ("pick up the red cube", "Pickup the red cube. ", 8, True),
        ("pick up the red cube", "pick uo the red cube", 1, True),
        ("open the drawer", "open the drawr", 8, True),
        ("pick up the red cube", "pick up the blue cube", 1, False),
        ("pick up the cup", "pick up the cap", 8, False),
        ("stack the block", "stack the blocks", 1, False),
        ("open drawer 1", "open drawer 2", 1, False),
        ("open drawer 1", "open drawer 11", 1, False),
        ("move by 1.5 cm", "move by 15 cm", 1, False),
        ("move along +x", "move along -x", 1, False),
        ("go to bin A", "go to bin B", 1, False),
        ("put it in the box", "put it on the box", 1, False),
        ("lock the door", "unlock the door", 1, False),
        ("turn it clockwise", "turn it counterclockwise", 1, False),
        ("拿起红色的方块", "拿起蓝色的方块", 1, False),
    ],
)
def test_typos_are_told_from_other_tasks(usual, other, count, is_typo):
    tasks = [usual] * 9 + [other] * count
    found = odd_tasks(Episodes.of([20] * len(tasks), tasks=tasks))
    assert [hint.episode for hint in found] == (list(range(9, len(tasks))) if is_typo else [])


def test_a_swapped_camera_is_found_and_its_remedy_mends_it():
    path = demos(cameras=["front", "wrist"], change=swap("obs/wrist", range(8)))
    (hint,) = [hint for hint in epistore.inspect(path).hints if hint.kind == "swapped_colours"]
    assert (hint.field, hint.episode, hint.remedy) == ("obs/wrist", None, "--bgr obs/wrist swaps them back.")
    assert hints(path, bgr="obs/wrist") == []


def test_a_task_about_the_blue_cube_explains_a_blue_scene():
    def grey_table(episodes):
        rng = np.random.default_rng(1)
        for number, episode in enumerate(episodes):
            cube = (30, 30, 200) if number < 2 else (200, 30, 30)
            episode["obs/front"] = scene(rng, len(episode["action"]), cube, (120, 120, 120))

    assert hints(demos(tasks=["lift the blue cube"] * 2 + ["lift the red cube"] * 6, change=grey_table)) == []
    assert len(hints(demos(tasks=["lift the red cube"] * 8, change=grey_table))) == 2
