"""The demo's RLDS dataset, laid out as those of Open X-Embodiment are."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg

from epistore.converters.containers.records import examples
from epistore.converters.containers.records.shards import framed
from epistore.jobs.demo.reach import play
from epistore.schemas.fields import Array


def rlds(path: Path) -> dict[str, Any]:
    """It has two usual quirks: the wrist camera is BGR, and each episode ends with a step of no action."""
    rng, counts = np.random.default_rng(8), {"train": 5, "val": 1}
    path.mkdir(exist_ok=True)
    for split, count in counts.items():
        records = [framed(_record(play(rng))) for _ in range(count)]
        (path / f"reach-{split}.tfrecord-00000-of-00001").write_bytes(b"".join(records))
    splits = [{"name": split, "shardLengths": [str(count)]} for split, count in counts.items()]
    (path / "dataset_info.json").write_text(json.dumps({"name": "reach", "splits": splits}))
    (path / "features.json").write_text(json.dumps(_features()))
    return {}


def _record(episode: dict[str, Array]) -> bytes:
    action = np.pad(episode["action"], ((0, 1), (0, 0)))
    step = np.arange(len(action))
    return examples.serialize(
        {
            "steps/observation/state": np.hstack([episode["hand"], episode["cube"]]),
            "steps/observation/image": _jpegs(episode["camera"]),
            "steps/observation/wrist_image": _jpegs(episode["camera"][..., ::-1]),
            "steps/action/world_vector": action[:, :2],
            "steps/action/gripper_closedness_action": action[:, 2:],
            "steps/reward": np.append(episode["reward"], 0.0),
            "steps/language_instruction": [b"grasp the red cube"] * len(step),
            "steps/is_first": step == 0,
            "steps/is_last": step == step[-1],
            "steps/is_terminal": step == step[-1],
        }
    )


def _jpegs(frames: Array) -> list[bytes]:
    return [simplejpeg.encode_jpeg(np.ascontiguousarray(frame)) for frame in frames]


def _features() -> dict[str, Any]:
    camera = _leaf("image", "uint8", -1, -1, 3)
    steps = _group(
        observation=_group(state=_leaf("tensor", "float32", 4), image=camera, wrist_image=camera),
        action=_group(
            world_vector=_leaf("tensor", "float32", 2),
            gripper_closedness_action=_leaf("tensor", "float32", 1),
        ),
        reward=_leaf("tensor", "float32"),
        language_instruction={"text": {}},
        **dict.fromkeys(("is_first", "is_last", "is_terminal"), _leaf("tensor", "bool")),
    )
    return _group(steps={"sequence": {"feature": steps, "length": "-1"}})


def _group(**features: Any) -> dict[str, Any]:
    return {"featuresDict": {"features": features}}


def _leaf(kind: str, dtype: str, *shape: int) -> dict[str, Any]:
    return {kind: {"dtype": dtype, "shape": {"dimensions": [str(side) for side in shape]}}}
