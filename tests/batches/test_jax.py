"""JAX and Grain. They run in processes of their own: once JAX has started, it warns of every fork."""

import re
import subprocess
import sys
from pathlib import Path

from tests.support.recordings import random_episodes

EXAMPLE = Path(__file__).parents[2] / "examples/train_jax.py"

UNDER_JIT = """
import runpy, sys
import jax, jax.numpy as jnp, numpy as np
from epistore import Normalizer
from epistore.batches import Windows

example, store, source, folder = sys.argv[1:]
normalizer = Windows(store, 4, 2, 2, delta="0-2", state_keys=["pos"], pad_dims=8).normalizer
rng = np.random.default_rng(0)
obs, chunks = rng.normal(size=(6, 5)), rng.normal(size=(6, 4, 8))
calls = [
    (normalizer.normalize_obs, obs),
    (normalizer.normalize_obs, {"pos": obs[:, :3], "grip": obs[:, 3:]}),
    (normalizer.unnormalize_obs, chunks),
    (normalizer.normalize_action, np.arange(4)),
    (normalizer.unnormalize_action, chunks),
    (normalizer.absolute_action, chunks, obs[:, :3]),
]
for method, *arguments in calls:
    for found, expected in zip(*map(jax.tree.leaves, (jax.jit(method)(*arguments), method(*arguments)))):
        assert found.dtype == jnp.float32
        np.testing.assert_allclose(found, expected, atol=1e-5)
assert jax.jit(normalizer.absolute_action)(jnp.bfloat16(chunks), obs).dtype == jnp.bfloat16
slope = jax.grad(lambda action: normalizer.unnormalize_action(action).sum())(jnp.zeros(8))
np.testing.assert_allclose(slope, [*normalizer.action.scale, 0, 0, 0, 0], rtol=1e-6)
assert Normalizer.from_arrays(jnp.arange(3), jnp.arange(3)).state_dict()["obs_max"] == [2]

runpy.run_path(example)["main"](source, folder, steps=201)
assert "torch" not in sys.modules
"""

WITH_GRAIN = """
import sys
import grain, numpy as np
from epistore.batches import Returns, Windows


def loader(store, workers):
    data = Returns(store, 5)
    sampler = grain.samplers.IndexSampler(len(data), shuffle=True, seed=0, num_epochs=1)
    operations = [grain.transforms.Batch(4)]
    options = {"sampler": sampler, "operations": operations, "worker_count": workers}
    return iter(grain.DataLoader(data_source=data, **options))


if __name__ == "__main__":
    store = sys.argv[1]
    windows = Windows(store, 4, 2, 2, task=True)
    order = list(grain.MapDataset.range(len(windows)).shuffle(0))
    batch = grain.MapDataset.source(windows).shuffle(0).batch(4)[1]
    np.testing.assert_equal(batch | {"task": list(batch["task"])}, windows.batch(order[4:8]))

    first = loader(store, workers=1)
    next(first)
    resumed = loader(store, workers=1)
    resumed.set_state(first.get_state())
    np.testing.assert_equal(list(resumed), list(loader(store, workers=0))[1:])
    print("torch" in sys.modules)
"""


def test_the_normalizer_under_jit_and_the_example(stored, shared, tmp_path):
    source = shared / "robomimic/isaaclab-stack-mimic"
    command = [sys.executable, "-c", UNDER_JIT, EXAMPLE, stored(random_episodes()).path, source, tmp_path]
    losses = list(map(float, re.findall(r"loss (\S+)", subprocess.check_output(command, text=True))))
    assert losses[-1] < 0.7 * losses[0]


def test_grain_batches_and_resumes_with_a_worker(stored, tmp_path):
    (script := tmp_path / "train.py").write_text(WITH_GRAIN)
    command = [sys.executable, script, stored(random_episodes(camera=True)).path]
    assert subprocess.check_output(command, text=True) == "False\n"
