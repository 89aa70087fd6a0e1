"""Other ways to read the same windows, each at its quickest, for `loaders`."""

import logging

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset

from benchmarks.demos import KEYS

VECTORS = [f"obs/{key}" for key in KEYS]


def whole(batch):
    return batch


class Arrays(Dataset):
    """Our store through a Zarr library: vectors loaded into RAM, and one gather of frames for each batch."""

    def __init__(self, library, path, cameras, windows):
        self.library, self.path, self.cameras, self.firsts = library, path, cameras, windows[:, 0].copy()
        self.opened = None

    def __len__(self):
        return len(self.firsts)

    def open(self, name):
        if self.library == "zarr-python":
            import zarr

            array = zarr.open_array(f"{self.path}/data/{name}", mode="r")
            if array.ndim < 4:
                return lambda rows: lambda: array[rows]
            # A slice for each item is several times as quick as its orthogonal indexing.
            return lambda rows: lambda: np.concatenate([array[row : row + 2] for row in rows[::2].tolist()])
        import tensorstore

        spec = {"driver": "zarr3", "kvstore": f"file://{self.path}/data/{name}", "recheck_cached_data": False}
        array = tensorstore.open(spec).result()
        return lambda rows: array[rows].read().result

    def __getitems__(self, indices):
        if self.opened is None:
            self.opened = {name: self.open(f"obs/{name}") for name in self.cameras}
            loaded = [self.open(name)(slice(None))() for name in ("action", *VECTORS)]
            self.action, self.obs = loaded[0].astype("f4"), np.hstack(loaded[1:]).astype("f4")
        rows = np.minimum(self.firsts[indices, None] + np.arange(16), len(self.action) - 1)
        pending = {name: read(rows[:, :2].ravel()) for name, read in self.opened.items()}
        batch = {name: result() for name, result in pending.items()} | {
            "obs": self.obs[rows[:, :2]],
            "action": self.action[rows],
        }
        return {name: torch.from_numpy(values) for name, values in batch.items()}


class Slices(IterableDataset):
    """torchrl's SliceSampler over memory maps. Only the first two steps of its raw frames are gathered."""

    def __init__(self, store, cameras, folder, batch_size):
        self.folder, self.batch_size = folder, batch_size
        self.shapes = {name: (store.steps, *store.fields[f"obs/{name}"].shape) for name in cameras}
        *observed, action = store.read([*VECTORS, "action"]).values()
        self.vectors = {"obs": np.hstack(observed).astype("f4"), "action": action.astype("f4")}
        self.vectors["episode"] = np.arange(len(store)).repeat(store.episodes.lengths)
        folder.mkdir()
        for name in cameras:
            store.read(f"obs/{name}")[f"obs/{name}"].tofile(folder / name)

    def __iter__(self):
        from tensordict import MemoryMappedTensor, TensorDict
        from torchrl.data import ReplayBuffer, SliceSampler, TensorStorage

        logging.getLogger("torchrl").setLevel(logging.WARNING)
        frames = {
            n: MemoryMappedTensor.from_filename(self.folder / n, torch.uint8, shape)
            for n, shape in self.shapes.items()
        }
        storage = TensorStorage(
            TensorDict({k: torch.from_numpy(v) for k, v in self.vectors.items()}, len(self.vectors["obs"]))
        )
        sampler = SliceSampler(slice_len=16, traj_key="episode", cache_values=True)
        buffer = ReplayBuffer(storage=storage, sampler=sampler, batch_size=self.batch_size * 16)
        while True:
            batch, info = buffer.sample(return_info=True)
            rows = torch.as_tensor(
                info["index"][0] if isinstance(info["index"], tuple) else info["index"]
            ).view(-1, 16)[:, :2]
            yield dict(batch) | {
                name: own.as_subclass(torch.Tensor).index_select(0, rows.ravel())
                for name, own in frames.items()
            }
