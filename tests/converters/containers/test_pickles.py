"""Loading runs none of a pickle's code, needs no torch, and refuses what would never end."""

import gzip
import io
import os
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import epistore
from tests.support.recordings import assert_holds, random_episodes


class Calls:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def as_numpy_1(data):
    """Renames numpy._core, without the optional frames, whose lengths would then be wrong."""
    frames = [place for op, _, place in pickletools.genops(data) if op.name == "FRAME"]
    for place in reversed(frames):
        data = data[:place] + data[place + 9 :]
    for old, new in [(b"\x16", b"\x15"), (b"\x13", b"\x12"), (b"c", b"c")]:
        data = data.replace(old + b"numpy._core", new + b"numpy.core")
    return data


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("rewrite", [bytes, as_numpy_1])
def test_every_protocol_as_numpy_1_and_2_write_it(stored, protocol, rewrite):
    episodes = random_episodes(camera=True)
    episodes[0]["obs/front"] = episodes[0]["obs/front"].transpose(0, 3, 1, 2).copy().transpose(0, 2, 3, 1)
    data = pickle.dumps([episode | {"reward": list(episode["reward"])} for episode in episodes], protocol)
    Path("a.pkl").write_bytes(rewrite(data))
    assert_holds(stored("a.pkl"), episodes)


@pytest.mark.parametrize("way", ["pickle", "zip", "stream"])
def test_tensors_from_a_gpu_without_torch(monkeypatch, way):
    base = torch.arange(24.0).reshape(6, 4)
    tensors = {
        "obs": torch.nn.Parameter(base.T[1:, ::2]),
        "action": base[:3].bfloat16(),
        "reward": torch.tensor(2).expand(3),
        "done": torch.tensor([False, False, True]),
    }
    monkeypatch.setattr("torch.serialization.location_tag", lambda _: "cuda:0")
    if way == "pickle":
        Path("a.pt").write_bytes(pickle.dumps(tensors))
    else:
        torch.save(tensors, "a.pt", _use_new_zipfile_serialization=way == "zip")
    assert b"cuda:0" in Path("a.pt").read_bytes()
    script = (
        "import sys, epistore; sys.modules['torch'] = None; epistore.convert('a.pt', 'a.zarr', windows=False)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    expected = {"obs/state": base.T[1:, ::2].numpy(), "action": base[:3].numpy(), "reward": np.full(3, 2)}
    assert_holds(epistore.open("a.zarr"), [expected])


def test_no_code_runs(stored):
    touch, nested = Calls(os.mkdir, "ran"), io.BytesIO()
    torch.save(touch, nested, _use_new_zipfile_serialization=False)
    hidden = Calls(torch.storage._load_from_bytes, nested.getvalue())
    payloads = [
        touch,
        hidden,
        Calls(exec, "open('ran', 'w')"),
        Calls(np.save, "ran", 1),
        Calls(getattr, touch, "x"),
    ]
    episodes = random_episodes()
    Path("a.pkl").write_bytes(pickle.dumps({"episodes": episodes, "extras": payloads}))
    np.savez("b.npz", episodes=episodes, extras=np.array([touch]))
    for name in ("a.pkl", "b.npz"):
        assert_holds(stored(name), episodes)
    assert list(Path().glob("ran*")) == []


def shared_many_times(pair):
    value = [1.0]
    for _ in range(28):
        value = pair(value)
    return value


def itself():
    value = []
    value.append(value)
    return value


TOO_MUCH = {
    "deep.json": lambda: b"[" * 100_000 + b"]" * 100_000,
    "deep.pkl": lambda: b"\x80\x02" + b"]" * 100_000 + b"a" * 99_999 + b".",
    "cycle.pkl": lambda: pickle.dumps({"obs": itself(), "act": [1]}),
    "lists.pkl": lambda: pickle.dumps({"obs": shared_many_times(lambda v: [v, v]), "act": [1, 2]}),
    "dicts.pkl": lambda: pickle.dumps({"obs": shared_many_times(lambda v: {"a": v, "b": v}), "act": [1]}),
    "search.pkl": lambda: pickle.dumps(shared_many_times(lambda v: {"a": v, "b": v})),
    "stride.pkl": lambda: pickle.dumps(dict.fromkeys(("obs", "act"), torch.zeros(1).expand(10**11))),
    "zeros.json.gz": lambda: gzip.compress(b"[") + gzip.compress(bytes(1 << 24)) * 60,
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_limits(cli, name):
    Path(name).write_bytes(TOO_MUCH[name]())
    assert "limit" in cli("inspect", name, "--skip-bad", status=1).err


@pytest.mark.parametrize(
    "data",
    [
        b"\x80\x02]r\xff\xff\xff\x7f.",  # a memo of gigabytes
        b"\x80\x04\x8e" + (1 << 40).to_bytes(8, "little") + b".",
        pickle.dumps(np.zeros(2), 2).replace(b"f8", b"O8"),  # bytes as pointers
        pickle.dumps(np.zeros(2), 5).replace(b"f8", b"O8"),
    ],
)
def test_forged_sizes_and_dtypes(cli, data):
    Path("a.pkl").write_bytes(data)
    assert "a.pkl: the pickle" in cli("inspect", "a.pkl", status=1).err
