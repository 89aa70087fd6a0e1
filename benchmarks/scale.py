"""What must not grow with the data: the memory of a conversion, and the time to open a dataset."""

from functools import partial

from benchmarks.demos import write_demos
from benchmarks.measure import Result, peak_memory, seconds
from epistore.datasets import WindowDataset

SIZES = {"3,000 demos": (3000, 180), "30,000 demos": (30_000, 180), "one demo of 5.4M steps": (1, 5_400_000)}


def run(folder):
    stores, peaks = [folder / f"{number}.zarr" for number in range(len(SIZES))], []
    for store, size in zip(stores, SIZES.values(), strict=True):
        peaks.append(peak_memory("convert", write_demos(folder / "demos.hdf5", *size), "-o", store))
    opening = seconds(*(partial(WindowDataset, store) for store in stores))
    for name, peak in list(zip(SIZES, peaks, strict=True))[1:]:
        figures = f"{peak:.0f} against {peaks[0]:.0f} MB"
        yield Result(
            f"memory of convert, {name} against a tenth of the steps", figures, peak / peaks[0], 1.5, True
        )
    for name, taken in zip(SIZES, opening, strict=True):
        yield f"opening a WindowDataset, {name}: {taken * 1000:.1f} ms"
