"""huggingface_hub's exceptions, as errors with a cause and a remedy."""

import contextlib
from collections.abc import Iterator
from http import HTTPStatus

from huggingface_hub import constants, errors
from huggingface_hub.utils import httpx

from epistore.schemas.errors import EpistoreError, RemoteError, UsageError
from epistore.store.remote.hub import urls

_LOG_IN = "log in with `hf auth login`, or set HF_TOKEN"
_FAILURES = (
    httpx.HTTPError,
    errors.HFValidationError,
    errors.OfflineModeIsEnabled,
    errors.RevisionResolutionError,
    errors.LocalEntryNotFoundError,
    errors.FileMetadataError,
    errors.XetDownloadError,
)


@contextlib.contextmanager
def translated(host: str) -> Iterator[None]:
    """The library's own texts are left out: they may hold a signed URL."""
    try:
        yield
    except _FAILURES as error:
        raise _explained(error, host).at(file=f"hf://{host}") from None


def _explained(error: BaseException, host: str) -> EpistoreError:
    while not isinstance(error, httpx.HTTPError) and isinstance(error.__cause__, _FAILURES):
        error = error.__cause__
    if isinstance(error, errors.GatedRepoError):
        page = f"https://huggingface.co/datasets/{urls.repository_of(host)}"
        remedy = f"Ask for access at {page}, and then {_LOG_IN}."
        return RemoteError("the dataset is gated, and you have no access to it.", remedy)
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        cause = "the hub has no such dataset, or it is private."
        return UsageError(cause, f"Check the name. For a private one, {_LOG_IN}.")
    if isinstance(error, errors.RevisionNotFoundError):
        cause = f"the dataset has no branch, tag or commit '{urls.revision_of(host)}'."
        return UsageError(cause, "Check what follows the @. A slash in it is written %2F.")
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return RemoteError(f"the hub refused access, with status {status}.", f"Please {_LOG_IN}.")
        return RemoteError(f"the hub answered with status {status}.", "Try again later.")
    if constants.is_offline_mode():
        cause = "the hub is switched off by HF_HUB_OFFLINE, and the cache lacks what is needed."
        return RemoteError(cause, "Unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE.")
    cause = f"the hub cannot be reached ({type(error).__name__}), and the cache lacks what is needed."
    return RemoteError(cause, "Check the connection, any proxy, and HF_ENDPOINT.")
