"""Text from the data, as the page shows it."""

from typing import Any

import msgspec

from epistore.schemas.wording import printable


def shown(content: Any, most: int) -> Any:
    """JSON values whose texts hide nothing, and end in … if they had more than `most` characters."""
    if isinstance(content, str):
        if len(content) > most:
            content = f"{content[:most]}…"
        return "\n".join(map(printable, content.split("\n")))
    if isinstance(content, msgspec.Struct):
        content = msgspec.structs.asdict(content)
    if isinstance(content, dict):
        return {key: shown(value, most) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [shown(value, most) for value in content]
    return content
