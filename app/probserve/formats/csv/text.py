"""From a file's bytes to its lines."""

import codecs
import json
import math
import re
from itertools import islice

from probserve.errors import Unreadable
from probserve.formats.signatures import kind_of

LONGEST_ROW = 1 << 18
_FIRST_LINES = 256
WESTERN = "cp1252"
# Python's other codecs are not character sets, and some take quadratic time.
_CHARACTER_SETS = re.compile(r"^(?:utf-16|utf-32|cp\d|iso8859|mac-|koi8|shift_jis|euc|gb|big5).*")
LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|.+")  # `str.splitlines` cuts at other characters too
_SAVE_AS_UTF8 = "Save the table as CSV in UTF-8, or name its charset."


def decoded(data: bytes, charset: str | None) -> tuple[str, str]:
    """The text and its encoding. Unicode wins over `charset`: many clients name one blindly."""
    from charset_normalizer import from_bytes  # `probserve doctor` must run without it

    if kind := kind_of(data):
        raise Unreadable(f"The file is {kind.description}. Give the table as plain CSV.")
    unicode = json.detect_encoding(data)
    allowed = [unicode, *_legacy(charset)] if unicode == "utf-8" else [unicode.removesuffix("-sig")]
    # It rates text as prose, which a table is not: so no reading is too untidy, and none is best.
    readings = from_bytes(data, cp_isolation=allowed, threshold=math.inf)
    if not readings:
        raise Unreadable(f"The text is not valid {' or '.join(allowed)}. {_SAVE_AS_UTF8}")
    chosen = max(readings, key=lambda reading: reading.encoding.startswith("utf"))
    return str(chosen), chosen.encoding


def first_lines(text: str) -> list[str]:
    """Those among which the header must be."""
    lines = islice(LINE.finditer(text, 0, 2 * LONGEST_ROW), _FIRST_LINES)
    return [line[0] for line in lines if line.start() <= LONGEST_ROW]


def _legacy(charset: str | None) -> list[str]:
    try:
        name = codecs.lookup(charset or WESTERN).name
    except (LookupError, ValueError):
        return []
    return [WESTERN] if name in ("ascii", "utf-8") else _CHARACTER_SETS.findall(name)
