"""The guess at what unknown names stand for."""

import pytest

from epistore.converters.assembly.keys.guessing import Held, undecided
from epistore.schemas.recipe import Recipe


@pytest.mark.parametrize(
    ("widths", "flags"),
    [
        ({"robot/joint_cmd": 7, "robot/joint_pos": 7}, "--map robot/joint_cmd=action"),
        ({"steering": 1, "throttle": 1, "speed": 1}, "--action-keys steering,throttle"),
        ({"leftCmd": 6, "rightCmd": 6, "cmd_time": 1, "q": 12}, "--action-keys leftCmd,rightCmd"),
        ({"prev_action": 2, "action_mask": 2, "arm_action": 2}, "--map arm_action=action"),
        ({"leader_pos": 6, "follower_pos": 6, "target": 3}, "--map leader_pos=action"),
        ({"ir": 1, "l_motor": 1, "r_motor": 1, "motor_temp": 1}, "--action-keys l_motor,r_motor"),
        ({"x": 1, "theta": 1, "v": 1, "omega": 1}, "--action-keys v,omega"),
        ({"setpoint": 1, "heater_pwm": 1}, "--map heater_pwm=action"),
        ({"X": 9, "Y": 2, "timestamp": 1}, "--map Y=action"),
        ({"u": 2, "r": 1, "end_effector": 3}, "--map u=action --map r=reward"),
        ({"calibration": 4}, ""),
    ],
)
def test_the_best_guess(widths, flags):
    contents = [Held(name, "float32", (50, width)) for name, width in widths.items()]
    error = undecided(contents, Recipe())
    assert error.flags == flags.split()
    assert all(name in str(error) for name in widths)
