"""What the page draws of an episode."""

import numpy as np
import pytest

from epistore.jobs.inspect.page.curves import LEVELS, trace


def pairs(curves):
    followed = [(curve, curves[curve.follower]) for curve in curves if curve.follower is not None]
    return [(action.label, state.field, state.label) for action, state in followed]


def test_each_point_has_the_extremes_of_its_steps(stored):
    action = np.random.default_rng(0).normal(size=1000)
    action[505] = np.inf
    (curve,) = trace(stored([{"action": action}]), 0, 100, 10).curves
    for levels, expected in (
        (curve.lows, action.reshape(100, 10).min(1)),
        (curve.highs, action.reshape(100, 10).max(1)),
    ):
        expected[50] = np.nan
        drawn = curve.min + np.array(levels, float) / LEVELS * (curve.max - curve.min)
        np.testing.assert_allclose(drawn, expected, atol=0.005)


def test_an_action_is_paired_with_the_state_that_follows_it(stored):
    targets = np.sin(np.arange(102)[:, None] * [0.1, 0.17, 0.05])
    joints = targets[:-2] * [1, 1, -1]
    episode = {"action": targets[2:], "obs/a_speed": np.diff(targets[1:], axis=0), "obs/joints": joints}
    assert pairs(trace(stored([episode]), 0, 100, 10).curves) == [
        ("0", "obs/joints", "0"),
        ("1", "obs/joints", "1"),
    ]


@pytest.mark.parametrize(("most", "counts"), [(100, (20, 10, 0)), (8, (8, 8, 14))])
def test_no_dimension_is_lost_without_a_count(stored, most, counts):
    action = np.random.default_rng(0).random((5, 30))
    action[:, 0], action[:, 1:10] = np.nan, 0.5
    traced = trace(stored([{"action": action}]), 0, 100, most)
    assert (len(traced.curves), len(traced.constants), traced.left_out) == counts
    assert [constant.value for constant in traced.constants[:2]] == ["nan", "0.5"]


def test_all_of_groots_dimensions_are_there(shared, stored):
    store = stored(shared / "lerobot/v20-gr00t-picknplace", keep="action,obs/state,reward")
    traced = trace(store, 0, 400, 1024)
    for name, values in store.read(["action", "obs/state"], 0, 416).items():
        moving = np.flatnonzero(np.ptp(values, axis=0)).tolist()
        assert [curve.dimension for curve in traced.curves if curve.field == name] == moving
        assert sum(constant.field == name for constant in traced.constants) == 44 - len(moving)
    assert len(pairs(traced.curves)) > 10
    assert all(action == state for action, _, state in pairs(traced.curves))
