"""The memory that converting conversations takes, for a file and for one four times as large."""

import json
import random

import pyarrow.json
import pyarrow.parquet

from benchmarks.measure import Result, peak_memory

MOST_GROWTH = 1.3  # an index of episodes stays in memory, and no text does
GROUP_ROWS = 10_000


def write_chats(path, size):
    """Conversations of about 4 KB, which all differ."""
    rng = random.Random(0)
    with path.open("w") as file:
        while file.tell() < size:
            roles = ("user", "assistant") * 2
            messages = [{"role": role, "content": rng.randbytes(400).hex(" ", 2)} for role in roles]
            print(json.dumps({"messages": messages}), file=file)


def run(folder, size=200 * 10**6):
    lines, table = folder / "chats.jsonl", folder / "chats.parquet"
    peaks = {lines: [], table: []}
    for own_size in (size, 4 * size):
        write_chats(lines, own_size)
        pyarrow.parquet.write_table(pyarrow.json.read_json(lines), table, row_group_size=GROUP_ROWS)
        for path, own in peaks.items():
            words = "convert", path, "-o", folder / "chats.zarr", "--tokenizer", "bytes", "--overwrite"
            own.append(peak_memory(*words))
    for path, (small, large) in peaks.items():
        work = f"peak memory for {path.name}, with {4 * size // 10**6} against {size // 10**6} MB of text"
        yield Result(work, f"{large:.0f} against {small:.0f} MB", large / small, MOST_GROWTH, at_most=True)
