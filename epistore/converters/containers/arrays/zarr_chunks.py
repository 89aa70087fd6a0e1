"""A check of Zarr chunks before Blosc decodes them."""

from typing import Any

from zarr.storage import WrapperStore

_SIZE_IN_HEADER = slice(12, 16)


class WholeBloscChunks(WrapperStore[Any]):
    """Blosc trusts a chunk's header, and would fill what is cut off with whatever follows it in memory."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        chunk = await self._store.get(key, prototype, byte_range)
        if chunk is not None:
            declared = int.from_bytes(chunk[_SIZE_IN_HEADER].to_bytes(), "little")
            if len(chunk) < max(declared, _SIZE_IN_HEADER.stop):
                raise ValueError(f"the chunk {key} has {len(chunk):,} of its {declared:,} bytes")
        return chunk
