"""Trains a small policy in JAX, without torch, and uses it as a robot would.

python examples/train_jax.py demos.hdf5
"""

import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp

import epistore
from epistore.batches import Windows, iterate


def policy(weights, obs):
    hidden = jax.nn.gelu(jnp.einsum("...td,tdh->...h", obs, weights["in"]))
    return jnp.einsum("...h,hta->...ta", hidden, weights["out"])


def loss_of(weights, batch):
    errors = jnp.square(policy(weights, batch["obs"]) - batch["action"]).mean(-1)
    return errors.mean(where=batch["mask"])  # repeated edge steps do not count


@jax.jit
def train_step(weights, batch):
    loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
    return jax.tree.map(lambda weight, gradient: weight - 0.5 * gradient, weights, gradients), loss


def main(source, folder, steps=500):
    store = Path(folder) / "demos.zarr"
    epistore.convert(source, store)
    data = Windows(store, image_keys=[])
    weights = {
        "in": 0.1 * jax.random.normal(jax.random.key(0), (data.obs_horizon, data.obs_dim, 128)),
        "out": jnp.zeros((128, data.pred_horizon, data.act_dim)),
    }
    batches = iterate(data, 64, seed=0, rank=jax.process_index(), world_size=jax.process_count())
    for step in range(steps):
        weights, loss = train_step(weights, next(batches))
        if step % 50 == 0:
            print(f"step {step:3}  loss {loss:.4f}")
    data.normalizer.save(Path(folder) / "normalizer.json")

    # A robot needs the weights and that file.
    normalizer = epistore.Normalizer.load(Path(folder) / "normalizer.json")

    @jax.jit
    def act(obs):
        return normalizer.unnormalize_action(policy(weights, normalizer.normalize_obs(obs)))

    raw = Windows(store, image_keys=[], normalize=None)[0]["obs"]
    print("next action:", [round(value, 3) for value in act(raw)[data.obs_horizon - 1].tolist()])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], scratch)
