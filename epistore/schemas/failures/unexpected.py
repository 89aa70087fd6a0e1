"""Any exception as an error with a cause and a remedy."""

import tempfile

from epistore.schemas.errors import EpistoreError, StoreError
from epistore.schemas.failures.full_disk import lack_of_space


def explained(error: Exception) -> EpistoreError:
    if cause := lack_of_space(error):
        remedy = f"Free some space. Temporary files go to {tempfile.gettempdir()}, which TMPDIR changes."
        return StoreError(f"{cause}.", remedy, file=getattr(error, "filename", None))
    if isinstance(error, EpistoreError):
        return error
    if isinstance(error, OSError):
        return EpistoreError(
            f"{error.strerror or error}.", "Check the path and its permissions.", file=error.filename
        )
    if isinstance(error, MemoryError):
        return EpistoreError("the machine ran out of memory.", "Run again with fewer --workers.")
    return EpistoreError(
        f"unexpected {type(error).__name__}: {error}",
        "This is a fault in epistore. Please report it, with the output of the same command and --debug.",
    )
