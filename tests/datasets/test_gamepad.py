import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.testing import assert_close
from torch.utils.data import DataLoader

from epistore import UsageError, pack_gamepad, unpack_gamepad
from epistore.datasets import GamepadDataset, GamepadTokenizer
from tests.support.gamepads import packed, random_controls, write_chunk
from tests.support.videos import numbered, write_video

SMALL = {"num_visual_tokens_per_frame": 2, "max_sequence_length": 7, "max_action_dim": 8, "action_horizon": 1}
INPUT = {
    "frames": np.zeros((3, 2, 2, 3)),
    "dropped_frames": [1, 0, 0],
    "buttons": [[1, 0]],
    "j_left": [[-1, 0.5]],
    "j_right": torch.tensor([[[0, 1]]]),
    "game": "celeste",
}


def test_packing_example():
    assert pack_gamepad(np.arange(21) == 18, [-1, 1], [0, 0]).tolist() == [0] * 18 + [1, 0, 0, 0, 1, 0.5, 0.5]


@given(
    buttons=arrays(bool, st.tuples(st.just(3), st.integers(0, 24))),
    sticks=arrays(float, (2, 3, 2), elements=st.floats(-1, 1)),
    layout=st.sampled_from(["buttons-first", "sticks-first"]),
)
def test_pack_and_unpack_are_inverse(buttons, sticks, layout):
    action = pack_gamepad(buttons, *sticks, layout)
    controls = unpack_gamepad(np.pad(action, ((0, 0), (0, 3)), constant_values=9), buttons.shape[1], layout)
    np.testing.assert_array_equal(controls["buttons"], buttons)
    np.testing.assert_allclose([controls["j_left"], controls["j_right"]], sticks, atol=1e-6, rtol=0)
    np.testing.assert_allclose(pack_gamepad(**controls, layout=layout), action, atol=1e-7, rtol=0)


@pytest.fixture
def tokenizer():
    return GamepadTokenizer(**SMALL, num_buttons=2, game_mapping=["zelda", "celeste", "Doom"])


def test_encoding_example(tokenizer):
    item = tokenizer.encode(INPUT)
    assert all(item[key] is value for key, value in INPUT.items())
    assert {key: item[key].tolist() for key in item.keys() - INPUT.keys() - {"images"}} == {
        "actions": [[1, 0, 0, 0.75, 0.5, 1, 0, 0]],
        "actions_mask": [[1, 1, 1, 1, 1, 1, 0, 0]],
        "has_real_action": True,
        "vl_token_ids": [0, 0, 6, 1, 1, 1, 1],
        "vl_attn_mask": [0, 0, 1, 1, 1, 1, 1],
        "sa_token_ids": [4],
        "dropped_images": [1, 0, 0],
        "game_ids": 2,
        "embodiment_id": 0,
        "has_detection_target": False,
    }
    decoded = tokenizer.decode({"action_tensor": item["actions"][None] * 1.5})
    assert {k: v.tolist() for k, v in decoded.items()} == {
        "buttons": [[[1, 0]]],
        "j_left": [[[-1, 1]]],
        "j_right": [[[0.5, 1]]],
    }


def test_eval_needs_no_controls(tokenizer):
    item = tokenizer.eval().encode({"frames": INPUT["frames"][:1]})
    assert (item["vl_token_ids"].tolist(), item["game_ids"], "actions" in item) == (
        [0, 0, 0, 0, 6, 1, 1],
        0,
        False,
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"game": "Celeste"}, "Did you mean 'celeste'"),
        ({"frames": np.zeros((4, 1)), "dropped_frames": [0] * 4}, "make 9 tokens"),
        ({"buttons": [[1, 0], [1, 0]]}, "must have shape"),
        ({"j_left": [[2, 0]]}, "within -1 ... 1"),
    ],
)
def test_wrong_input(tokenizer, change, words):
    with pytest.raises(UsageError, match=words):
        tokenizer.encode(INPUT | change)


@pytest.mark.parametrize("layout", ["buttons-first", "sticks-first"])
@pytest.mark.parametrize(
    ("count", "spacing", "shift", "horizon"), [(1, 1, 1, 16), (3, 2, 0, 4), (0, 1, 3, 9)]
)
def test_items_equal_encoding_one_by_one(stored, tmp_path, layout, count, spacing, shift, horizon):
    chunks = [(random_controls(length, length), game) for length, game in ((25, "b"), (17, None), (20, "a"))]
    for number, (controls, game) in enumerate(chunks):
        folder = write_chunk(tmp_path / "shard", "v", number, controls, game=game)
        if count:
            write_video(folder / "clip.mp4", map(numbered, range(1, len(controls["south"]) + 1)))
    store = stored("shard", resize="8x12")
    options = {"action_horizon": horizon, "max_action_dim": 27, "num_visual_tokens_per_frame": 5}
    tokenizer = GamepadTokenizer(**options, layout=layout, game_mapping={"a": 7, "b": 3})
    expected = []
    for episode, (controls, game) in zip(store, chunks, strict=True):
        for t in range(episode.steps - shift - horizon + 1):
            chunk = slice(t + shift, t + shift + horizon)
            steps = [t - (count - 1 - i) * spacing for i in range(count)]
            given = {"buttons": packed(controls)[chunk, :21], "game": game or "unconditional"}
            given |= {stick: controls[stick][chunk].astype("f4") for stick in ("j_left", "j_right")}
            if count:
                frames = [episode["obs/frames"][max(step, 0)] * np.uint8(step >= 0) for step in steps]
                given |= {"frames": np.stack(frames), "dropped_frames": np.array(steps) < 0}
            expected.append(tokenizer.encode(given))
    data = GamepadDataset(store, tokenizer, num_frames=count or 1, frame_spacing=spacing, action_shift=shift)
    for found, wanted in zip(DataLoader(data, 7), DataLoader(expected, 7), strict=True):
        assert found.pop("game") == wanted.pop("game")
        assert_close(found, wanted)


def test_options_of_every_dataset(stored, tmp_path):
    write_chunk(tmp_path / "shard", "v", 0, random_controls(20), game="a")
    store = stored("shard", buttons="A,B")
    item = GamepadDataset(store, tokenizer="bytes", ids=True, pad_dims=8)[2]
    assert (item["task"], item["task_index"], item["step"], item["task_tokens"].shape) == ("", -1, 2, (48,))
    assert (item["actions"].shape, item["action_dim_mask"].sum()) == ((16, 8), 6)
    both = GamepadDataset(store, GamepadTokenizer(num_buttons=2), task_tokenizer="bytes")
    assert {"task_mask", "actions"} <= both[0].keys()
    for wrong in ({"discrete": True}, {"pad_dims": 8, "max_action_dim": 9}, {"tokenizer": object()}):
        with pytest.raises(UsageError, match=next(iter(wrong))):
            GamepadDataset(store, **wrong)


def test_the_default_tokenizer_follows_the_store(stored, tmp_path):
    write_chunk(tmp_path / "shard", "v", 0, random_controls(20), game="a")
    store = stored("shard", buttons="A,B", layout="sticks-first")
    (batch,) = DataLoader(GamepadDataset(store, action_horizon=18), 8, num_workers=1)
    np.testing.assert_array_equal(batch["actions"][1, :, :6], store.episode(0)["action"][2:])
    assert (batch["game_ids"].tolist(), batch["actions"].shape) == ([1, 1], (2, 18, 25))
