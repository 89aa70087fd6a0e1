"""A scripted task: a gripper moves to a cube on a table and closes, seen by a drawn camera."""

import numpy as np

from epistore.schemas.fields import Array

_SIZE = 64
_SPEED = 0.04
_X = np.linspace(-1, 1, _SIZE)
_Y = _X[:, None]
_TABLE = ((200 + 20 * _Y)[..., None] * (1.0, 0.95, 0.85)).astype(np.uint8).repeat(_SIZE, 1)


def play(rng: np.random.Generator) -> dict[str, Array]:
    """One episode. `hand`, `cube` and `camera` have a row more than the others."""
    hand, cube = rng.uniform(-0.9, 0.9, 2), rng.uniform(-0.7, 0.7, 2)
    hands, actions, held = [hand], [], 0
    while held < 10:
        gap = cube - hand
        distance = float(np.linalg.norm(gap))
        if distance < 0.05:
            held += 1
        move = np.clip(gap / max(distance, 0.15) + rng.normal(0, 0.08, 2), -1, 1)
        actions.append([*move, 1.0 if held else -1.0])
        hand = hand + _SPEED * move
        hands.append(hand)
    action = np.array(actions)
    closed = np.append(False, action[:, 2] > 0)
    return {
        "hand": np.array(hands),
        "cube": np.tile(cube, (len(hands), 1)),
        "camera": np.stack([draw(at, cube, shut) for at, shut in zip(hands, closed, strict=True)]),
        "action": action,
        "reward": closed[1:].astype(float),
        "done": np.arange(len(action)) == len(action) - 1,
    }


def draw(hand: Array, cube: Array, closed: bool) -> Array:
    frame = _TABLE.copy()
    frame[np.maximum(abs(_X - cube[0]), abs(_Y - cube[1])) < 0.1] = (200, 40, 40)
    radius = np.hypot(_X - hand[0], _Y - hand[1])
    frame[(radius < 0.15) & (closed | (radius > 0.09))] = (40, 70, 190)
    return frame
