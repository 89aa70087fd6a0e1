"""Reads mangled RLDS datasets under a memory cap: `python -m tests.support.mangled_rlds FOLDER ROUNDS`.

It prints how often each kind was read or refused. Any exception but the package's own ends it. Records are
framed after they are mangled, so that the damage gets past the checksums and reaches the parser.
"""

import json
import random
import re
import resource
import sys
import warnings
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

import epistore
from epistore.converters import registry
from epistore.schemas.source import ScanContext
from tests.support.rlds import TEXT, encoded, example, group, image, sequence, tensor, write_dataset

HEADROOM = 200 << 20
PIXELS = np.arange(16 * 16 * 4).reshape(16, 16, 4).astype(np.uint8)
STEPS = {
    "action": group({"world_vector": tensor("float32", 2), "open_gripper": tensor("bool")}),
    "is_terminal": tensor("bool"),
    "language_instruction": TEXT,
    "instruction": tensor("int32", 2),
    "camera": image(16, 16, 3),
    "depth": image(16, 16, 1, dtype="float32"),
    "state": tensor("float64", 2, encoding="zlib"),
    "grid": tensor("int16", -1, -1, encoding="zlib"),
    "points": sequence(tensor("int64", 2)),
    "words": sequence(TEXT),
}
BESIDE = {"goal": image(16, 16, 4), "invalid": tensor("bool"), "tags": sequence(tensor("uint8"))}
LISTS = {
    "steps/action/world_vector": np.ones((2, 2)),
    "steps/action/open_gripper": np.array([0, 1]),
    "steps/is_terminal": np.array([0, 1]),
    "steps/language_instruction": ["go", "go"],
    "steps/instruction": np.array([[103, 111]] * 2),
    "steps/camera": [encoded(PIXELS[..., :3], "JPEG")] * 2,
    "steps/depth": [encoded(PIXELS)] * 2,
    "steps/state": [zlib.compress(bytes(16))] * 2,
    "steps/grid/value": [zlib.compress(bytes(4)), zlib.compress(bytes(12))],
    "steps/grid/shape": np.array([[1, 2], [2, 3]]),
    "steps/points/ragged_flat_values": np.array([[-1, 1 << 40]] * 3),
    "steps/points/ragged_row_lengths_0": np.array([1, 2]),
    "steps/words/ragged_flat_values": ["a"],
    "steps/words/ragged_row_lengths_0": np.array([0, 1]),
    "goal": [encoded(PIXELS)],
    "invalid": np.array([0]),
    "tags": np.array([1, 2, 3]),
}
NUMBERS = (0, 1, 2, -1, -2, 300, 1 << 27, 1 << 31, 1 << 62)
WORDS = (
    "bool",
    "string",
    "uint8",
    "float32",
    "complex64",
    "none",
    "bytes",
    "zlib",
    "tensor",
    "image",
    "video",
)


def zlib_bomb():
    """Twice the headroom of zeros. After a full flush, a block stands alone and can be repeated."""
    packer = zlib.compressobj()
    first, block = (packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + block * (2 * HEADROOM >> 20)


def mangled_bytes(data, rng):
    place, size = rng.randrange(len(data)), rng.choice((1, 1, 4, 30))
    middle = rng.choice((b"", b"\xff" * 9 + b"\x01", rng.randbytes(size), bytes([data[place] ^ 0x80])))
    result = (
        data[:place] + middle + rng.choice((data[place + len(middle or "x") :], data[place + size :], b""))
    )
    return result if result != data else data[:-1]


def mangled_lists(rng):
    key = rng.choice(list(LISTS))
    values = LISTS[key]
    if isinstance(values, list):
        first = values[0].encode() if isinstance(values[0], str) else values[0]
        changed = [mangled_bytes(first, rng), *values[1:]]
    else:
        changed = values.astype(np.int64 if values.dtype.kind == "i" else float)
        changed.flat[rng.randrange(changed.size)] = rng.choice(NUMBERS)
    return LISTS | {key: rng.choice((changed, changed, values[1:], [], rng.choice(list(LISTS.values()))))}


def mangled_features(text, rng):
    found = rng.choice(list(re.finditer(r'"-?\d+"|"(?:' + "|".join(WORDS) + r')"|\[\]', text)))
    number = f'"{rng.choice(NUMBERS)}"'
    new = f"[{number}]" if found[0] == "[]" else f'"{rng.choice(WORDS)}"' if found[0][1].isalpha() else number
    return text[: found.start()] + new + text[found.end() :]


def write(folder, record):
    write_dataset(folder, STEPS, {"train": [[record]]}, BESIDE)


def write_mangled(folder, part, rng):
    if part in ("record", "lists"):
        write(folder, mangled_lists(rng) if part == "lists" else mangled_bytes(example(LISTS), rng))
        return
    write(folder, LISTS)
    if part == "features":
        (folder / "features.json").write_text(mangled_features((folder / "features.json").read_text(), rng))
    else:
        (shard,) = folder.glob("*.tfrecord*")
        shard.write_bytes(mangled_bytes(shard.read_bytes(), rng))


def outcome(folder):
    try:
        source = registry.named("rlds").scan(folder, ScanContext(epistore.Recipe(), folder))
        source.read(list(source.fields), 0, source.episodes.steps)
        for name in source.episode_fields:
            source.read_episode_field(name, np.array([0]))
        source.attributes(0)
    except epistore.DataError:
        return "refused"
    return "read"


def main(folder, rounds):
    write(folder, LISTS)
    assert outcome(folder) == "read"
    cap = psutil.Process().memory_info().vms + HEADROOM
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    bomb = [zlib_bomb()] * 2
    for key in ("steps/state", "steps/grid/value"):
        write(folder, LISTS | {key: bomb})
        assert outcome(folder) == "refused"
    outcomes = Counter()
    for seed in range(rounds):
        part = ("record", "lists", "features", "shard")[seed % 4]
        write_mangled(folder, part, random.Random(seed))
        try:
            outcomes[f"{part} {outcome(folder)}"] += 1
        except Exception as error:
            error.add_note(f"The seed is {seed}, which mangles the {part}.")
            raise
    print(json.dumps(outcomes))


if __name__ == "__main__":
    warnings.simplefilter("error")
    main(Path(sys.argv[1]), int(sys.argv[2]))
