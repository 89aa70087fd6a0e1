"""Return-to-go."""

from itertools import accumulate, pairwise

import numpy as np

from epistore.schemas.fields import Array, Ints


def return_to_go(rewards: Array, ends: Ints, gamma: float, after: float = 0.0) -> Array:
    """R[t] = r[t] + gamma * R[t + 1] in float64, starting anew at each of `ends`.

    `rewards` may be a block cut from a longer run: `after` is then R of the row that follows the
    block, which counts unless an episode ends there.
    """
    result = rewards.astype(np.float64)
    if gamma == 0 or not len(result):
        return result
    with np.errstate(invalid="ignore", over="ignore"):
        if not len(ends) or ends[-1] != len(result):
            result[-1] += gamma * after
        for start, stop in pairwise([0, *ends.tolist(), len(result)]):
            if stop - start < 2:
                continue
            backwards = result[start:stop][::-1]
            if gamma == 1:
                backwards[:] = np.cumsum(backwards)
            else:
                backwards[:] = list(accumulate(backwards.tolist(), lambda later, r: r + gamma * later))
    return result
