import numpy as np
import pytest
import torch

from epistore import UsageError, from_rotation_6d, to_rotation_6d


def test_example():
    found = to_rotation_6d([1, 2, 3, 0, 0, np.pi / 2, -1])
    np.testing.assert_allclose(found, [1, 2, 3, 0, -1, 0, 1, 0, 0, -1], atol=1e-12)


@pytest.mark.parametrize("angle", [0, 1e-9, 1, 3, np.pi - 1e-7])
def test_two_arms_equal_the_matrix_exponential_and_invert(angle):
    actions = np.random.default_rng(0).normal(size=(20, 2, 7))
    actions[..., 3:6] *= angle / np.linalg.norm(actions[..., 3:6], axis=-1, keepdims=True)
    found = to_rotation_6d(actions.reshape(20, 14))
    skew = np.cross(np.eye(3), actions[..., None, 3:6])
    matrices = torch.matrix_exp(torch.tensor(skew)).numpy()
    np.testing.assert_allclose(
        found.reshape(20, 2, 10)[..., 3:9], matrices[..., :2, :].reshape(20, 2, 6), atol=1e-12
    )
    np.testing.assert_allclose(from_rotation_6d(found), actions.reshape(20, 14), atol=1e-9)


def test_another_width_is_refused():
    with pytest.raises(UsageError, match="width 7 or 14"):
        to_rotation_6d(np.zeros(8))
