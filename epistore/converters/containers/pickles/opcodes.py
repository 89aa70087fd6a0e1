"""A pass over a pickle's opcodes before it is loaded, to find its end and refuse what would exhaust memory.

Python's unpickler allocates whatever a length or a memo index asks for. A regular expression steps over
the opcodes about as fast as they load, where `pickletools` would take twenty times as long.
"""

import pickletools
import re
from functools import cache

from epistore.schemas.errors import DataError

_LENGTH_BYTES = {
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}
_LONG = {
    ord(op.code): _LENGTH_BYTES[op.arg.n]
    for op in pickletools.opcodes
    if op.arg and op.arg.n in _LENGTH_BYTES
}
_APART = {"STOP", "PUT", "LONG_BINPUT", "GLOBAL", "INST", "EXT1", "EXT2", "EXT4", "NEXT_BUFFER"}


def end_of(data: bytes, start: int = 0) -> int:
    """One past the STOP of the pickle that begins at `start`."""
    skip, place = _short_opcodes((len(data) - start).bit_length()).match, start
    while match := skip(data, place):
        place = match.end()
        if data[place : place + 1] == b".":
            return place + 1
        if place > match.start():  # a stretch is short, so that the matcher's own memory is too
            continue
        if place >= len(data) or data[place] not in _LONG:
            break
        first = place + 1 + _LONG[data[place]]
        if (place := first + int.from_bytes(data[place + 1 : first], "little")) > len(data):
            break
    if b"joblib.numpy_pickle" in data[start : place + 1]:
        raise DataError("joblib wrote this, with arrays outside the pickle.", "Save it with pickle.dump.")
    cause = "cut off" if place > len(data) - 257 else f"damaged at byte {place:,}"
    raise DataError(f"the pickle is {cause}.", "Copy or save it again.")


@cache
def _short_opcodes(size_bits: int) -> re.Pattern[bytes]:
    """Matches a stretch of opcodes. A memo index cannot pass the pickle's size by much."""
    codes: dict[int, bytes] = {}
    for op in pickletools.opcodes:
        if op.name not in _APART:
            size = op.arg.n if op.arg else 0
            codes[size] = codes.get(size, b"") + re.escape(op.code.encode("latin1"))
    counted = b"|".join(b"\\x%02x.{%d}" % (length, length) for length in range(256))
    whole, part = divmod(min(max(size_bits, 16), 31), 8)
    index = b".{%d}[\\x00-\\x%02x]\\x00{%d}" % (whole, (1 << part) - 1, 3 - whole)
    forms = [
        *(b"[%s].{%d}" % (codes[size], size) for size in (8, 0, 1, 2, 4)),
        b"r" + index,
        b"[%s](?:%s)" % (codes[pickletools.TAKEN_FROM_ARGUMENT1], counted),
        b"[%s][^\\n]*+\\n" % codes[pickletools.UP_TO_NEWLINE],
        b"[ci][^\\n]*+\\n[^\\n]*+\\n",
        b"p\\d{1,%d}\\n" % len(str(1 << size_bits)),
    ]
    return re.compile(b"(?:%s){0,4096}+" % b"|".join(forms), re.DOTALL)
