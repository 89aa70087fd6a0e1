"""Small recordings with known content."""

import h5py
import numpy as np


def random_episodes(lengths=(9, 20, 13), seed=0, camera=False):
    rng = np.random.default_rng(seed)
    episodes = []
    for length in lengths:
        episode = {
            "obs/pos": rng.normal(size=(length, 3)),
            "obs/grip": rng.normal(size=(length, 2)).astype(np.float32),
            "action": rng.uniform(-1, 1, (length, 4)).astype(np.float32),
            "reward": rng.normal(size=length),
        }
        if camera:
            episode["obs/front"] = smooth_frames(rng, length)
        episodes.append(episode)
    return episodes


def smooth_frames(rng, count, height=24, width=32):
    """Frames that lossy codecs keep well: a gradient for each channel, over a colour for each frame."""
    ramp = np.add.outer(np.linspace(0, 30, height), np.linspace(0, 30, width))[..., None] * (1, 0.5, -1)
    return (rng.integers(70, 180, (count, 1, 1, 3)) + ramp).astype(np.uint8)


def write_robomimic(path, episodes, masks=None, attributes=None, **storage):
    names = {"action": "actions", "reward": "rewards", "done": "dones"}
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        data.attrs.update(attributes or {})
        for number, episode in enumerate(episodes):
            for name, values in episode.items():
                data.create_dataset(f"demo_{number}/{names.get(name, name)}", data=values, **storage)
        for name, numbers in (masks or {}).items():
            file[f"mask/{name}"] = np.array([f"demo_{number}" for number in numbers], "S")
    return path


def assert_holds(store, episodes):
    """The store has exactly these episodes, with each named field's dtype and bits."""
    assert len(store) == len(episodes)
    for found, expected in zip(store, episodes, strict=True):
        for name, values in expected.items():
            np.testing.assert_array_equal(found[name], values, err_msg=name, strict=True)


def tree_of(root):
    """A store's files, but for the manifest, whose id is random."""
    files = (path for path in root.rglob("*") if path.is_file() and path != root / "zarr.json")
    return {str(path.relative_to(root)): path.read_bytes() for path in files}
