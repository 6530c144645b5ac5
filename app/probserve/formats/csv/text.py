"""From a file's bytes to its lines, a block at a time."""

import codecs
import io
import json
import re
from collections.abc import Iterator

from probserve.errors import InvalidInput, Unreadable, clipped

LONGEST_ROW = 1 << 18
BLOCK = 1 << 16
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\x1f\x8b": "compressed with gzip",
    b"PAR1": "in Parquet",
}
# Python's other codecs are not character sets, and some take quadratic time.
_CHARACTER_SETS = re.compile(r"utf-(8|16|32)|ascii|cp\d|iso8859|mac-|koi8|shift_jis|euc|gb|big5")
_WESTERN = "cp1252"
# A word of another script, or a letter in UTF-8.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\xc2\xc3][\x80-\xbf]")
_SAVE_AS_UTF8 = "Save the table as CSV in UTF-8, or name its charset."


class Text:
    def __init__(self, data: bytes | memoryview, charset: str | None = None) -> None:
        """`charset` is used only for bytes that are not Unicode: many clients name one blindly."""
        self._data = memoryview(data)
        self.size = len(data)
        start = bytes(self._data[:4])
        for signature, kind in _NOT_TEXT.items():
            if start.startswith(signature):
                raise Unreadable(f"The file is {kind}. Give the table as plain CSV.")
        self._encoding: str = json.detect_encoding(start)
        if self._encoding == "utf-8" and not self._is_utf8():
            self._encoding = self._legacy_encoding(charset)

    def blocks(self) -> Iterator[tuple[str, int]]:
        """Whole lines, and how many bytes have been read."""
        unfinished = ""
        try:
            for decoded, end in self._decoded():
                text = unfinished + decoded
                # A CR at the very end may be half of a CRLF.
                cut = max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1
                text, unfinished = (text[:cut], text[cut:]) if end < self.size else (text, "")
                if len(unfinished) > LONGEST_ROW:
                    raise InvalidInput(f"A row is longer than {LONGEST_ROW} characters.")
                yield text, end
        except UnicodeError:
            raise Unreadable(f"The text is not valid {self._encoding}. {_SAVE_AS_UTF8}") from None

    def _decoded(self) -> Iterator[tuple[str, int]]:
        decoder = codecs.getincrementaldecoder(self._encoding)()
        for start in range(0, self.size, BLOCK):
            end = min(start + BLOCK, self.size)
            yield decoder.decode(self._data[start:end], end == self.size), end

    def _is_utf8(self) -> bool:
        try:
            for _ in self._decoded():
                pass
        except UnicodeError:
            return False
        return True

    def _legacy_encoding(self, charset: str | None) -> str:
        named = _encoding_of(charset) if charset else None
        if named and named not in ("ascii", "utf-8"):
            return named
        if any(
            _NOT_WESTERN.search(self._data, at, at + BLOCK) for at in range(0, self.size, BLOCK)
        ):
            raise Unreadable(f"The text is neither Unicode nor Windows-1252. {_SAVE_AS_UTF8}")
        return _WESTERN


def lines_of(text: str) -> list[str]:
    """`str.splitlines` would also cut at characters that are no line end in CSV."""
    return io.StringIO(text, newline="").readlines()


def _encoding_of(charset: str) -> str:
    try:
        if _CHARACTER_SETS.match(name := codecs.lookup(charset).name):
            return name
    except (LookupError, ValueError):
        pass
    raise Unreadable(f"The charset '{clipped(charset)}' is not known. {_SAVE_AS_UTF8}")
