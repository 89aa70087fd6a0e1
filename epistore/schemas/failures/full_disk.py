"""Telling a full disk from other errors, in whatever form a library reports it."""

import contextlib
import errno
import os
from collections.abc import Iterator

from epistore.schemas.errors import EpistoreError, StoreError

_CAUSES = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "the disk is full, as far as your quota goes",
    errno.EFBIG: "a file is larger than the disk or `ulimit -f` allows",
}


def lack_of_space(error: BaseException | None) -> str | None:
    """In words, the lack of space behind an error or one that led to it. None if there is none."""
    while error is not None and not isinstance(error, StoreError):  # which is explained already
        for code, cause in _CAUSES.items():
            if _reports(error, code):
                return f"{cause} ({os.strerror(code)})"
        error = error.__context__
    return None


def _reports(error: BaseException, code: int) -> bool:
    if isinstance(error, OSError) and error.errno:
        return error.errno == code
    # HDF5 and polars give the number only in their text. Our own texts quote the data, so they do not count.
    spellings = (f"errno = {code},", f"(os error {code})")
    return not isinstance(error, EpistoreError) and any(words in str(error) for words in spellings)


@contextlib.contextmanager
def writing(output: object) -> Iterator[None]:
    """Turns a lack of space into an error that names `output`."""
    try:
        yield
    except Exception as error:
        if cause := lack_of_space(error):
            raise StoreError(
                f"{cause}.", "Free some space, or write to another disk.", file=output
            ) from error
        raise
