"""Whether the `ros` extra is installed."""

from importlib.util import find_spec

_PACKAGES = ("rosbags", "mcap", "mcap-protobuf-support", "lz4", "zstandard")
_MODULES = {"mcap-protobuf-support": "mcap_protobuf"}


def absent_packages() -> list[str]:
    return [name for name in _PACKAGES if find_spec(_MODULES.get(name, name)) is None]
