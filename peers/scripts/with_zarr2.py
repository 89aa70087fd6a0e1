import numpy as np
import zarr
from entry import main


def read(path):
    root = zarr.open(zarr.ZipStore(path, mode="r") if path.endswith(".zip") else path, "r")
    return {f"{group}/{name}": array[:] for group in ("data", "meta") for name, array in root[group].items()}


def write(path):
    """As UMI does: a zip, with a frame in each chunk."""
    from imagecodecs.numcodecs import Jpeg2k, Jpegxl, register_codecs

    register_codecs(verbose=False)
    frames = np.random.default_rng(0).integers(0, 255, (12, 4, 4, 3), np.uint8).repeat(8, 1).repeat(8, 2)
    with zarr.ZipStore(path, mode="w") as store:
        root = zarr.group(store)
        root["meta/episode_ends"], root["data/action"] = np.array([5, 12]), np.arange(24.0).reshape(12, 2)
        for name, codec in {"xl": Jpegxl(level=99), "j2k": Jpeg2k(level=50)}.items():
            root.array(f"data/{name}", frames, chunks=(1, 32, 32, 3), compressor=codec)
    return read(path)


main(globals())
