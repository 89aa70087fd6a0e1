import json
from pathlib import Path

import h5py
import numpy as np
from entry import batches_of, main
from robomimic.utils import obs_utils
from robomimic.utils.dataset import SequenceDataset


def dataset(path, **options):
    with h5py.File(path) as file:
        ranks = {key: array.ndim for key, array in file["data/demo_0/obs"].items()}
    kinds = {"low_dim": [k for k in ranks if ranks[k] < 4], "rgb": [k for k in ranks if ranks[k] == 4]}
    obs_utils.initialize_obs_utils_with_obs_specs({"obs": kinds})
    return SequenceDataset(path, list(ranks), **options)


def read(path, mask):
    with h5py.File(path) as file:
        json.loads(file["data"].attrs["env_args"])
    keys = ["actions", "rewards"]
    data = dataset(path, dataset_keys=keys, frame_stack=2, seq_length=4, filter_by_attribute=mask)
    items = [data[index] for index in range(len(data))]
    found = {key: np.stack([item[key] for item in items]) for key in keys}
    for side in ("obs", "next_obs"):
        found |= {f"{side}/{key}": np.stack([item[side][key] for item in items]) for key in items[0][side]}
    return found


def windows(path, batch_size, workers):
    """Vectors cached, and two frames with only two actions: more actions would load more frames."""
    options = {"frame_stack": 2, "hdf5_cache_mode": "low_dim", "load_next_obs": False}
    return batches_of(dataset(path, dataset_keys=["actions"], **options), batch_size, workers)


def normalize(path, file):
    """With our file, and with the statistics that robomimic fits itself.

    0.3, the last release on PyPI, calls `offset` and `scale` "mean" and "std".
    """
    data = dataset(path, dataset_keys=["actions"], hdf5_normalize_obs=True)
    ours = json.loads(Path(file).read_text())["obs_normalization_stats"]
    ours = {
        key: {"mean": np.array(own["offset"]), "std": np.array(own["scale"])} for key, own in ours.items()
    }
    found = {}
    for side, stats in {"ours": ours, "theirs": data.get_obs_normalization_stats()}.items():
        with h5py.File(path) as demos:
            obs = {key: values[5] for key, values in demos["data/demo_1/obs"].items()}
        found[side] = np.concatenate(list(obs_utils.normalize_obs(obs, stats).values()))
    return found


if __name__ == "__main__":
    main(globals())
