"""From a file's bytes to its lines."""

import codecs
import io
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
_LINE_END = re.compile(r"\r\n?|\n")
_SAVE_AS_UTF8 = "Save the table as CSV in UTF-8, or name its charset."


def decoded(data: bytes, charset: str | None) -> tuple[str, str]:
    """The text and its encoding. Unicode wins over `charset`: many clients name one blindly."""
    from charset_normalizer import from_bytes  # `probserve doctor` must run without it

    if kind := kind_of(data):
        raise Unreadable(f"The file is {kind}. Give the table as plain CSV.")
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
    line_end = _LINE_END.search(text, LONGEST_ROW, 2 * LONGEST_ROW)
    lines = io.StringIO(text[: line_end.end() if line_end else 2 * LONGEST_ROW], newline="")
    return list(islice(lines, _FIRST_LINES))


def lines_of(text: str) -> list[str]:
    """`str.splitlines` would also cut at characters that are no line end in CSV."""
    return io.StringIO(text, newline="").readlines()


def _legacy(charset: str | None) -> list[str]:
    try:
        name = codecs.lookup(charset or WESTERN).name
    except (LookupError, ValueError):
        return []
    return [WESTERN] if name in ("ascii", "utf-8") else _CHARACTER_SETS.findall(name)
