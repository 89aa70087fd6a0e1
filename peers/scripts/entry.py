"""Calls the function that the command line names. It saves arrays, or serves rounds of a benchmark."""

import itertools
import os
import sys

import numpy as np


def batches_of(data, batch_size, workers, **options):
    """Shuffled batches without end."""
    from torch.utils.data import DataLoader

    size, workers = int(batch_size), int(workers)
    options = {"num_workers": workers, "persistent_workers": workers > 0, "drop_last": True} | options
    return itertools.chain.from_iterable(itertools.repeat(DataLoader(data, size, True, **options)))


def main(functions):
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # peers print as they please
    result = functions[sys.argv[1]](*sys.argv[2:])
    if isinstance(result, dict):
        np.savez("found.npz", **result)
        return
    print("ready", file=replies, flush=True)
    for line in sys.stdin:
        print(sum(1 for _ in itertools.islice(result, int(line))), file=replies, flush=True)
