import numpy as np
import pytest

import epistore


def poses(order, arms, gripper):
    """Actions with quaternions, and their 6D form by way of axis-angle."""
    plain = np.random.default_rng(0).uniform(-1, 1, (40, arms, 7))
    angle = np.linalg.norm(plain[..., 3:6], axis=-1, keepdims=True)
    w, xyz = np.cos(angle / 2), np.sin(angle / 2) * plain[..., 3:6] / angle
    quaternion = [xyz, w] if order == "xyzw" else [w, xyz]
    actions = np.concatenate([plain[..., :3], *quaternion, plain[..., 6 : 6 + gripper]], -1)
    return actions.reshape(40, -1), epistore.to_rotation_6d(plain)[..., : 9 + gripper].reshape(40, -1)


@pytest.mark.parametrize("order", ["xyzw", "wxyz"])
@pytest.mark.parametrize(("arms", "gripper"), [(1, 0), (1, 1), (2, 0), (2, 1)])
def test_quaternions_need_their_order(order, arms, gripper, stored):
    actions, expected = poses(order, arms, gripper)
    with pytest.raises(epistore.UsageError, match=f"(?s)hold quaternions.*--quaternion-order {order}"):
        stored([{"action": actions.round(3)}], rotation_6d=True)
    found = stored([{"action": actions}], rotation_6d=True, quaternion_order=order).episode(0)["action"]
    np.testing.assert_allclose(found, expected, atol=1e-12)
    np.testing.assert_allclose(epistore.from_rotation_6d(found, order), actions, atol=1e-12)


@pytest.mark.parametrize("turn", [0, 1e-3, 0.05, 1])
def test_axis_angle_beside_a_gripper_at_one_is_no_quaternion(turn, stored):
    actions = np.random.default_rng(0).normal(size=(40, 7)) * turn
    actions[:, 6] = np.resize([1, -1], 40)
    assert stored([{"action": actions}], rotation_6d=True).fields["action"].shape == (10,)
    with pytest.warns(epistore.EpistoreWarning, match="length is not 1"):
        epistore.convert([{"action": actions}], "a.zarr", rotation_6d=True, quaternion_order="xyzw")
