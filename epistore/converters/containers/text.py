"""Text as editors, shells and spreadsheets save it."""

import codecs

from epistore.schemas.errors import DataError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_ZEROS: dict[tuple[bool, ...], str] = {
    (False, True, True, True): "utf-32-le",
    (True, True, True, False): "utf-32-be",
    (False, True): "utf-16-le",
    (True, False): "utf-16-be",
}


def encoding_of(data: bytes) -> str:
    """By the byte-order mark or, without one, by the zero bytes of a first character that is ASCII."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    zeros = tuple(byte == 0 for byte in data[:4])
    return _ZEROS.get(zeros) or _ZEROS.get(zeros[:2], "utf-8")


def decode(data: bytes) -> str:
    encoding = encoding_of(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        cause = f"line {line} is not valid {encoding.removesuffix('-sig').upper()} ({error.reason})."
        raise DataError(cause, "Save the file as UTF-8, and check that it is whole.") from None
