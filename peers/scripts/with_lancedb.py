import subprocess
import sys
from pathlib import Path

from entry import batches_of, main
from lerobot_lancedb import LanceDBDataset, lance_mp_context
from with_lerobot import window_times


def windows(root, batch_size, workers):
    """LeRobot's windows, from a copy of the dataset in Lance's layout."""
    copy = Path(f"{root}-lance")
    if not copy.exists():
        converter = Path(sys.executable).with_name("lerobot-lance-convert")
        subprocess.run([converter, "--root", root, "--out", copy], check=True)
    data = LanceDBDataset(root=copy, delta_timestamps=window_times(root), return_uint8=True)
    options = {"multiprocessing_context": lance_mp_context()} if int(workers) else {}
    return batches_of(data, batch_size, workers, **options)


if __name__ == "__main__":
    main(globals())
