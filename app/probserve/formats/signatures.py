"""Telling the kinds of binary file from each other, and from text, by their first bytes."""

import re
from enum import StrEnum

HEAD_LENGTH = 256  # bytes that `kind_of` looks at


class FileKind(StrEnum):
    """Each value completes "The file is ..."."""

    GZIP = "compressed with gzip"
    BZIP2 = "compressed with bzip2"
    XZ = "compressed with xz"
    ZSTD = "compressed with zstd"
    ZIP = "a workbook or a zip archive"
    WORKBOOK = "a workbook"
    PARQUET = "in Parquet"
    ARROW = "in Arrow"
    ARROW_STREAM = "an Arrow stream"


_SIGNATURES = {
    b"\x1f\x8b": FileKind.GZIP,
    **{b"BZh%d1AY" % level: FileKind.BZIP2 for level in range(1, 10)},
    b"\xfd7zXZ": FileKind.XZ,
    b"\x28\xb5\x2f\xfd": FileKind.ZSTD,
    b"PK\x03\x04": FileKind.ZIP,
    b"\xd0\xcf\x11\xe0": FileKind.WORKBOOK,
    b"PAR1": FileKind.PARQUET,
    b"ARROW1": FileKind.ARROW,
    b"\xff\xff\xff\xff": FileKind.ARROW_STREAM,
}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1b-\x1f]")  # not white space, nor DOS's end of file


def kind_of(data: bytes) -> FileKind | None:
    """None for text, whose first cell may well spell a signature, such as PAR1.

    Every one of these formats soon has a control character. Their ends would tell less, since a
    file may be cut short, even to its signature alone.
    """
    head = data[:HEAD_LENGTH]
    if head not in _SIGNATURES and not _CONTROL.search(head):
        return None
    return next((kind for start, kind in _SIGNATURES.items() if head.startswith(start)), None)
