"""Tell the encoding of a text file."""

import codecs
import re

from sklearn_bop._cli.console import note
from sklearn_bop._cli.errors import InputError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
# Accented Latin letters in UTF-8. As Windows-1252 these would be "Ã©" and the like.
_UTF8_ACCENT = re.compile(rb"\xc3[\x80-\xbf]")
_CHUNK = 1 << 24


def detect(data: bytes, given: str | None) -> str:
    """Name an encoding that decodes all of `data`."""
    encoding = given or _marked(data)
    line = _first_bad_line(data, encoding or "utf-8")
    if line is None:
        return encoding or "utf-8"
    if encoding is None:
        if _UTF8_ACCENT.search(data):
            raise InputError(
                f"The file has UTF-8 text, but line {line} is in another encoding, "
                "so one value could be read as two. Save the whole file as UTF-8, or "
                "name its encoding with --encoding."
            )
        if _first_bad_line(data, "cp1252") is None:
            note(
                "The file is not UTF-8, so it is read as Windows-1252. If names look "
                "garbled, give --encoding."
            )
            return "cp1252"
    raise InputError(
        f"Line {line} is not valid {encoding or 'UTF-8 or Windows-1252'} text. Name "
        "the file's encoding with --encoding, or save it as UTF-8."
    )


def _marked(data: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    # UTF-16 without a mark: every other byte of Latin text is zero.
    even, odd = data[0:200:2], data[1:200:2]
    if odd.count(0) > len(odd) / 2 and not even.count(0):
        return "utf-16-le"
    if even.count(0) > len(even) / 2 and not odd.count(0):
        return "utf-16-be"
    return None


def _first_bad_line(data: bytes, encoding: str) -> int | None:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    for start in range(0, len(data), _CHUNK):
        chunk = data[start : start + _CHUNK]
        try:
            line += decoder.decode(chunk, start + _CHUNK >= len(data)).count("\n")
        except UnicodeError as error:
            return line + chunk.count(b"\n", 0, getattr(error, "start", 0))
    return None
