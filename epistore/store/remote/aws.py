"""The files of `aws configure`, which obstore does not read. As in the AWS CLI, variables come first."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from epistore.schemas.errors import RemoteError, UsageError, missing_extra

_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
_NEED_BOTO = ("AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_ENDPOINT_URL_S3")


def profile_options() -> dict[str, Any]:
    """The keywords of `S3Store` that give it the profile's endpoint, region and credentials."""
    files = [Path(os.environ.get(name, usual)).expanduser() for name, usual in _FILES.items()]
    if not any(map(os.environ.get, _NEED_BOTO)) and not any(map(os.path.isfile, files)):
        return {}
    if find_spec("boto3") is None:
        raise UsageError(missing_extra("boto3", "cloud"))
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    try:
        session = Session()
        endpoint, credentials = _endpoint(session), _credentials(session)
        region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
    except (BotoCoreError, ClientError) as error:
        cause = f"the AWS profile cannot be used: {str(error).rstrip('.')}."
        raise RemoteError(cause, "Check AWS_PROFILE and the files in ~/.aws.") from None
    if not (endpoint or credentials):
        return {}  # the profile is not in use, and its region may not be the bucket's
    options = {"endpoint": endpoint, "region": region, "credential_provider": credentials}
    return {name: value for name, value in options.items() if value}


def _endpoint(session: Any) -> str | None:
    from botocore.configprovider import ConfiguredEndpointProvider

    if endpoint := os.environ.get("AWS_ENDPOINT"):
        return endpoint
    if session.get_config_variable("ignore_configured_endpoint_urls"):
        return None
    configured = ConfiguredEndpointProvider(session.full_config, session.get_scoped_config(), "s3")
    return configured.provide() or None


def _credentials(session: Any) -> Any:
    from obstore.auth.boto3 import Boto3CredentialProvider

    is_public = os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in ("true", "1", "yes", "y", "on")
    if is_public or "AWS_ACCESS_KEY_ID" in os.environ:
        return None
    if session.get_credentials() is None:
        remedy = "Set AWS_PROFILE to one that has, or AWS_SKIP_SIGNATURE=true for a public bucket."
        raise RemoteError(f"the AWS profile '{session.profile or 'default'}' has no credentials.", remedy)
    return Boto3CredentialProvider(session)
