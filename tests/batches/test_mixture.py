"""A mixture against its parts, item by item."""

import pickle

import numpy as np
import pytest

import epistore
from epistore.batches import Mixture, Returns, Windows
from epistore.schemas.errors import EpistoreWarning, UsageError


@pytest.fixture
def robot(stored):
    def make(obs_dim=3, act_dim=2, tasks=("lift",), cameras=None, level=0, **attributes):
        rng = np.random.default_rng(obs_dim)
        frames = {name: np.full((12, *shape), 200, np.uint8) for name, shape in (cameras or {}).items()}
        episodes = [
            {
                "obs": {"state": level + rng.normal(size=(12, obs_dim)), **frames},
                "action": level + rng.normal(size=(12, act_dim)),
                "reward": rng.normal(size=12),
            }
            | ({"task": task} if task else {})
            for task in tasks
        ]
        return stored([episode | attributes for episode in episodes])

    return make


def letters(text, **_):
    return {"input_ids": [ord(letter) for letter in text]}


def widened(values, width):
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, width - values.shape[-1])])


@pytest.mark.parametrize("pad_dims", [None, 8])
@pytest.mark.parametrize(
    ("make", "observed", "acted"),
    [
        (Windows, ["obs"], ["action"]),
        (lambda store, **options: Windows.chunks(store, 4, **options), ["obs"], ["action"]),
        (Returns, ["observations"], ["actions", "target_actions"]),
        (lambda store, **options: Returns(store, style="paper", **options), ["states"], ["actions"]),
    ],
)
def test_it_is_its_parts_end_to_end(robot, make, observed, acted, pad_dims):
    stores = {"a": robot(3, 2, ["lift", "", "push"]), "b": robot(5, 1, ["pour", "lift"], level=9)}
    parts = {name: make(store, tokenizer=letters, ids=True) for name, store in stores.items()}
    mixture = pickle.loads(pickle.dumps(Mixture(parts, pad_dims=pad_dims)))
    items = [(number, part, part[i]) for number, part in enumerate(parts.values()) for i in range(len(part))]
    assert (len(mixture), mixture.tasks) == (len(items), ["lift", "push", "pour"])
    indices = np.random.default_rng(0).integers(-len(items), len(items), 80)
    batch = mixture.batch(indices)
    obs_width, act_width = pad_dims or 5, pad_dims or 2
    for row, (number, part, item) in enumerate(items[index] for index in indices):
        expected = item | {
            "dataset_index": number,
            "obs_dim_mask": np.arange(obs_width) < part.obs_dim,
            "action_dim_mask": np.arange(act_width) < part.act_dim,
            "task_index": mixture.tasks.index(item["task"]) if item["task"] else -1,
        }
        expected |= {key: widened(item[key], obs_width) for key in observed}
        expected |= {key: widened(item[key], act_width) for key in acted}
        np.testing.assert_equal({key: values[row] for key, values in batch.items()}, expected)
    assert {key: len(values) for key, values in mixture.batch([]).items()} == dict.fromkeys(batch, 0)


def test_each_part_has_its_own_normalizer_padding_and_transform(robot):
    def doubled(batch):
        return batch | {"action": 2 * batch["action"]}

    parts = {"a": Windows(robot(), pad_dims=4, transform=doubled), "b": Windows(robot(level=100))}
    mixture = Mixture(parts, transform=lambda batch: batch | {"more": batch["dataset_index"] + 1})
    for name, part in parts.items():
        assert mixture.normalizers[name].state_dict() == part.normalizer.state_dict()
    batch = mixture.batch(range(len(mixture)))
    assert batch["action_dim_mask"].tolist() == [[True, True, False, False]] * len(mixture)
    assert [batch["action"][batch["more"] == number].max() for number in (1, 2)] == pytest.approx([2, 1])


def test_cameras_fill_slots_and_are_letterboxed(robot):
    parts = {
        "a": Windows(robot(cameras={"cam_high": (16, 32, 3), "ego_view": (8, 8, 3), "wrist": (16, 16, 3)})),
        "b": Windows(robot(cameras={"ego_view": (32, 16, 3)})),
        "blind": Windows(robot()),
    }
    cameras = {"base": ["cam_high", "ego_view"], "hand": ["wrist"]}
    with pytest.raises(UsageError, match=r"(?s)a: cam_high is \[16, 32, 3\].*b: ego_view.*image_size"):
        Mixture(parts, cameras=cameras)
    batch = Mixture(parts, cameras=cameras, image_size=(16, 16)).batch([-1, 0, len(parts["a"])])
    base, hand = np.zeros((2, 3, 2, 16, 16, 3), np.uint8)
    base[1, :, 4:12] = base[2, :, :, 4:12] = hand[1] = 200
    np.testing.assert_equal(batch["images"], {"base": base, "hand": hand})
    np.testing.assert_equal(batch["image_masks"], {"base": [False, True, True], "hand": [False, True, False]})
    assert set(Mixture(parts, image_size=8)[0]["images"]) == {"cam_high", "ego_view", "wrist"}
    with pytest.warns(EpistoreWarning, match="no part has a camera for left"):
        item = Mixture(parts, cameras={"left": ["left_wrist"], "hand": ["wrist"]})[0]
    assert (item["images"]["left"].shape, item["images"]["left"].any()) == ((2, 16, 16, 3), False)
    assert not item["image_masks"]["left"]


def test_different_rates_are_named(robot):
    parts = {"slow": Windows(robot(fps=10)), "fast": Windows(robot(fps=50))}
    with pytest.warns(EpistoreWarning, match="slow at 10 Hz, fast at 50 Hz"):
        Mixture(parts)


def test_what_does_not_fit_is_refused(robot):
    store = robot()
    data = Windows(store)

    def shouted(text):
        return letters(text.upper())

    for parts, options, message in [
        ([data], {}, "datasets by name"),
        ({"a": "a.zarr"}, {}, "no dataset of steps"),
        ({"a": data, "b": Windows(store, 12)}, {}, "disagree on action"),
        ({"a": data, "b": Windows(store, task=True)}, {}, "a has no task"),
        ({"a": data, "b": Returns(store)}, {}, "different keys"),
        ({"a": Windows(store, tokenizer=letters), "b": Windows(store, tokenizer=shouted)}, {}, "tokenize"),
        ({"a": data}, {"pad_dims": 2}, "Raise it to 3"),
        ({"a": data}, {"weights": {"b": 1}}, "part"),
        ({"a": data}, {"weights": [1, 2]}, "a number for each"),
        ({"a": data}, {"weights": [float("nan")]}, "at least 0"),
        ({"a": data}, {"weights": [0]}, "all weights are 0"),
        ({"a": data}, {"image_size": "big"}, "image_size"),
        ({"a": data}, {"cameras": {"base": ["top"]}}, "no part has images"),
    ]:
        with pytest.raises(UsageError, match=message):
            Mixture(parts, **options)


@pytest.fixture(scope="module")
def sized(tmp_path_factory):
    """Parts of 60,000, 20,000 and 3 items."""
    parts, folder = {}, tmp_path_factory.mktemp("sized")
    for name, steps in (("large", 60_000), ("small", 20_000), ("tiny", 3)):
        rows = np.arange(float(steps))[:, None]
        epistore.convert([{"obs": {"state": rows}, "action": rows}], folder / name, workers=1, pred_horizon=8)
        parts[name] = Windows.chunks(folder / name, 1)
    return parts


@pytest.mark.parametrize(
    ("weights", "by_size", "share"), [([1, 3], False, 0.25), ([1, 3], True, 0.5), (None, False, 0.75)]
)
def test_the_share_of_the_draws(sized, weights, by_size, share):
    mixture = Mixture({name: sized[name] for name in ("large", "small")}, weights, by_size)
    is_large = np.array(list(mixture.sampler(0))) < 60_000
    assert (is_large.mean(), mixture.probabilities["large"]) == (share, share)
    assert is_large[:2000].mean() == pytest.approx(share, abs=0.05)


def test_a_part_is_used_up_before_it_starts_again(sized):
    sampler = Mixture(sized, [5, 4, 1]).sampler(1)
    draws = np.array([*sampler, *sampler])
    for first, size in ((0, 60_000), (60_000, 20_000), (80_000, 3)):
        own = draws[(draws >= first) & (draws < first + size)] - first
        laps = own[: len(own) // size * size].reshape(-1, size)
        assert (np.sort(laps) == np.arange(size)).all()
        assert len(laps) == 1 or (laps != laps[0]).any()


def test_ranks_share_an_epoch_and_resume(sized):
    mixture = Mixture(sized, [5, 4, 0])
    whole = mixture.sampler(2, samples=36_000)
    whole.set_epoch(10**9)
    draws = list(whole)
    assert max(draws) < 80_000
    for rank in range(3):
        sampler, resumed = (mixture.sampler(seed, samples=36_000, rank=rank, world_size=3) for seed in (2, 7))
        sampler.set_epoch(10**9)
        assert list(sampler) == draws[rank::3]
        resumed.load_state_dict(sampler.state_dict(items=11_000))
        assert list(resumed) == draws[rank::3][11_000:]
    with pytest.raises(UsageError, match="weights"):
        Mixture(sized).sampler(samples=36_000).load_state_dict(whole.state_dict())
