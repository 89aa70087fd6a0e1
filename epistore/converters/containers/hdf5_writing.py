"""Creating an HDF5 file that can run into a full disk without a crash."""

import os
from pathlib import Path

import h5py
from h5py import h5f, h5p


def new_file(path: Path) -> h5py.File:
    """As `h5py.File(path, "w")`, but a write that fails raises at once.

    By default HDF5 holds small writes back until their dataset is closed. h5py drops an error there, and
    the process later dies of a segmentation fault.
    """
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_sieve_buf_size(0)
    access.set_libver_bounds(h5f.LIBVER_EARLIEST, h5f.LIBVER_LATEST)  # h5py's own, which old readers open
    creation = h5p.create(h5p.FILE_CREATE)
    creation.set_obj_track_times(False)
    return h5py.File(h5f.create(os.fsencode(path), h5f.ACC_TRUNC, fcpl=creation, fapl=access))
