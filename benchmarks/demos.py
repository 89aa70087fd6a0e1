"""robomimic files to measure on, and the per-item loader that people write for them."""

import h5py
import numpy as np
import torch

KEYS = {"object": 14, "robot0_eef_pos": 3, "robot0_eef_quat": 4, "robot0_gripper_qpos": 2}


def write_demos(path, count, steps=180, cameras=None, **storage):
    """`cameras` hold frames by name, which the demos run through again and again."""
    rng = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        for number in range(count):
            demo = file.create_group(f"data/demo_{number}")
            demo.attrs["num_samples"] = steps
            demo["actions"] = rng.uniform(-1, 1, (steps, 7))
            for key, width in KEYS.items():
                demo[f"obs/{key}"] = rng.normal(size=(steps, width))
            for name, frames in (cameras or {}).items():
                own = frames[(number * steps + np.arange(steps)) % len(frames)]
                demo.create_dataset(f"obs/{name}", data=own, **storage)
    return path


class PerItem(torch.utils.data.Dataset):
    """Vectors normalized beforehand and held in RAM, a ready index, and cameras from open h5py datasets."""

    def __init__(self, path, cameras=()):
        data = h5py.File(path)["data"]
        demos = [data[f"demo_{number}"] for number in range(len(data))]
        self.obs = _scaled([np.hstack([demo["obs"][key] for key in KEYS]) for demo in demos])
        self.action = _scaled([demo["actions"] for demo in demos])
        self.cameras = {name: [demo["obs"][name] for demo in demos] for name in cameras}
        self.index, first = [], 0
        for number, steps in enumerate(len(demo["actions"]) for demo in demos):
            self.index += [(number, first, steps, start) for start in range(-1, steps - 16 + 7 + 1)]
            first += steps

    def __len__(self):
        return len(self.index)

    def __getitem__(self, index):
        number, first, steps, start = self.index[index]
        mask = np.ones(16, bool)
        if 0 <= start <= steps - 16:
            rows = slice(first + start, first + start + 16)
        else:
            slots = np.arange(start, start + 16)
            rows, mask = first + slots.clip(0, steps - 1), (slots >= 0) & (slots < steps)
        item = {
            "obs": torch.from_numpy(self.obs[rows][:2]),
            "action": torch.from_numpy(self.action[rows]),
            "mask": torch.from_numpy(mask),
        }
        for name, datasets in self.cameras.items():
            frames = datasets[number][start : start + 2] if start >= 0 else datasets[number][:1].repeat(2, 0)
            item.setdefault("images", {})[name] = torch.from_numpy(frames)
        return item


def _scaled(parts):
    values = np.concatenate(parts)
    return (2 * (values - values.min(0)) / np.ptp(values, axis=0) - 1).astype(np.float32)
