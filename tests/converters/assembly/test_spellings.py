"""Keys that only resemble the usual ones, and the less usual marks of an episode's end."""

import numpy as np
import pytest

from epistore.converters.assembly.ends.cutting import Marks
from epistore.converters.assembly.keys.naming import store_names
from epistore.converters.assembly.tables import Table

TRANSITION = ["obs/state", "action", "reward", "next_obs/state", "done"]


@pytest.mark.parametrize(
    "keys",
    [
        "obs,actions,rewards,new_obs,dones",
        "State,Action,Reward,Next State,Done",
        "expert_obs,expert_actions,expert_rewards,expert_next_obs,expert_dones",
        "states_expert,actions_expert,rewards_expert,next_states_expert,dones_expert",
        "currentState,actionTaken,reward,nextState,isDone",
        "obs_t,act_t,rew_t,obs_tp1,done",
        "s,a,r,s2,d",
        "S,A,R,S',done",
        "observation.state,action,next.reward,next_obs,next.done",
    ],
)
def test_spellings_of_a_transition(keys):
    assert list(store_names(keys.split(",")).values()) == TRANSITION


@pytest.mark.parametrize(
    "keys",
    [
        "gripper_action,prev_actions,action_prob,action_mask",
        "expert_actions,agent_actions",
        "a,b,x,y",
        "obs/x,action,expert_actions,step_reward,r",
    ],
)
def test_keys_that_may_mean_something_else_keep_their_names(keys):
    assert list(store_names(keys.split(",")).values()) == keys.split(",")


@pytest.mark.parametrize(
    ("key", "values", "ends"),
    [
        ("eps_id", [7, 7, 7, 3, 3, 3], [3, 6]),
        ("Episode Number", [1, 1, 2, 2, 2, 2], [2, 6]),
        ("trial", [1, 1, 2, 2, 2, 2], [2, 6]),
        ("run", [0, 0, 1, 1, 0, 0], [6]),  # a button
        ("is_done", [0, 1, 0, 0, 0, 1], [2, 6]),
        ("t", [0, 1, 2, 3, 0, 1], [4, 6]),
        ("Step", [1, 2, 3, 1, 2, 3], [3, 6]),
        ("step", [0, 0, 1, 1, 0, 0], [6]),  # a phase
    ],
)
def test_marks(key, values, ends):
    table = Table(6, {(key, key): np.array(values)})
    assert Marks.of(table).ends("both").tolist() == ends


def test_a_counter_does_not_cut_what_the_file_gives_as_one_episode():
    table = Table(6, {("t", "t"): np.array([0, 1, 2, 0, 1, 2])})
    assert Marks.of(table, is_episode=True).ends("both").tolist() == [6]


def test_the_summary_tells_which_keys_were_taken_by_resemblance(cli, tmp_path):
    np.savez(tmp_path / "log.npz", obs=np.ones((4, 3)), expert_actions=np.ones((4, 2)), rewards=np.ones(4))
    run = cli("convert", tmp_path / "log.npz", "-o", tmp_path / "a.zarr", "--workers", 1, "--json")
    assert "Going by its name, 'expert_actions' is action." in run.out
