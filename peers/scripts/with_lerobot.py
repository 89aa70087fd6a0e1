import numpy as np
from entry import batches_of, main
from lerobot.datasets.lerobot_dataset import LeRobotDataset


def read(root):
    data = LeRobotDataset("local/data", root=root)
    items = [data[index] for index in range(len(data))]
    found = {key: np.stack([np.asarray(item[key]) for item in items]) for key in items[0]}
    return found | {f"std:{key}": np.asarray(stats["std"]) for key, stats in data.meta.stats.items()}


def read_language(root):
    """Each frame's messages as JSON, with their tool calls parsed."""
    import json

    def parsed(message):
        calls = [json.loads(call) if isinstance(call, str) else call for call in message["tool_calls"] or []]
        return message | {"tool_calls": calls}

    data = LeRobotDataset("local/data", root=root)
    return {
        key: [json.dumps([parsed(message) for message in data[index][key]]) for index in range(len(data))]
        for key in ("language_persistent", "language_events")
    }


def window_times(root):
    """Two steps of observations and sixteen of actions."""
    meta = LeRobotDataset("local/data", root=root).meta
    times = {key: [-1 / meta.fps, 0.0] for key in meta.features if key.startswith("observation")}
    return times | {"action": [step / meta.fps for step in range(-1, 15)]}


def windows(root, batch_size, workers):
    """With frames left as uint8, which is its quickest."""
    data = LeRobotDataset("local/data", root=root, delta_timestamps=window_times(root), return_uint8=True)
    return batches_of(data, batch_size, workers)


def normalize(root, mode):
    """One item through LeRobot's normalizer, with the statistics in `root/meta`."""
    from pathlib import Path

    import torch
    from lerobot.configs.types import FeatureType, NormalizationMode, PolicyFeature
    from lerobot.datasets.io_utils import load_stats
    from lerobot.processor import NormalizerProcessorStep, TransitionKey

    given = {key: torch.from_numpy(values) for key, values in np.load("given.npz").items()}
    kinds = dict(zip(given, (FeatureType.ACTION, FeatureType.STATE, FeatureType.VISUAL), strict=True))
    features = {key: PolicyFeature(kinds[key], tuple(values.shape[1:])) for key, values in given.items()}
    modes = dict.fromkeys(kinds.values(), NormalizationMode[mode])
    step = NormalizerProcessorStep(features, modes, load_stats(Path(root)))
    found = step({TransitionKey.ACTION: given.pop("action"), TransitionKey.OBSERVATION: given})
    return {"action": found[TransitionKey.ACTION], **found[TransitionKey.OBSERVATION]}


def write(root):
    camera = {"shape": (64, 96, 3), "names": ["height", "width", "channels"]}
    features = {
        "observation.state": {"dtype": "float32", "shape": (3,), "names": ["x", "y", "z"]},
        "action": {"dtype": "float32", "shape": (2,), "names": None},
        "observation.images.top": {"dtype": "video", **camera},
        "observation.images.still": {"dtype": "image", **camera},
    }
    data, rng = LeRobotDataset.create("local/data", 30, features, root=root), np.random.default_rng(0)
    for episode in range(6):
        for _ in range(11 + episode):
            frame = rng.integers(0, 255, (2, 3, 3), np.uint8).repeat(32, 0).repeat(32, 1)
            vectors = {key: rng.random(features[key]["shape"], np.float32) for key in list(features)[:2]}
            data.add_frame(
                vectors | dict.fromkeys(list(features)[2:], frame) | {"task": f"task {episode % 2}"}
            )
        data.save_episode()
    data.finalize()
    return read(root)


def record(root, *videos):
    """An episode for each video, with its frames encoded as LeRobot does by default."""
    import av

    camera = {"dtype": "video", "shape": (480, 640, 3), "names": ["height", "width", "channels"]}
    vectors = {
        key: {"dtype": "float32", "shape": (14,), "names": None} for key in ["observation.state", "action"]
    }
    features = vectors | {"observation.images.top": camera}
    data = LeRobotDataset.create("local/data", 30, features, root=root, image_writer_threads=2)
    rng = np.random.default_rng(0)
    for path in videos:
        with av.open(path) as video:
            for frame in video.decode(video=0):
                step = {key: rng.random(14, np.float32) for key in vectors}
                data.add_frame(
                    step | {"observation.images.top": frame.to_ndarray(format="rgb24"), "task": "pick"}
                )
        data.save_episode()
    data.finalize()
    return {}


def repeat(root, target, copies):
    """Several copies as one dataset, by LeRobot's own merge, which copies the packets."""
    from pathlib import Path

    from lerobot.datasets.aggregate import aggregate_datasets

    count = int(copies)
    aggregate_datasets(["local/data"] * count, "local/data", [Path(root)] * count, Path(target))
    return {}


def write_with_depth(root, unit):
    """With the feature names of openpi's datasets. LeRobot takes floats for metres."""
    axes = ["height", "width", "channels"]
    features = {
        "state": {"dtype": "float32", "shape": (3,), "names": None},
        "actions": {"dtype": "float32", "shape": (2,), "names": None},
        "image": {"dtype": "image", "shape": (64, 64, 3), "names": axes},
        "depth": {"dtype": "video", "shape": (64, 64, 1), "names": axes, "info": {"is_depth_map": True}},
    }
    data, rng = LeRobotDataset.create("local/data", 30, features, root=root), np.random.default_rng(0)
    for _ in range(12):
        metres = np.full((64, 64, 1), rng.uniform(0.5, 3), np.float32)
        frame = {
            "state": rng.random(3, np.float32),
            "actions": rng.random(2, np.float32),
            "image": rng.integers(0, 255, (64, 64, 3), np.uint8),
            "depth": metres if unit == "m" else (metres * 1000).astype(np.uint16),
        }
        data.add_frame(frame | {"task": "reach"})
    data.save_episode()
    data.finalize()
    return read(root)


if __name__ == "__main__":
    main(globals())
