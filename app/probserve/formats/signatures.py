"""Telling the kinds of binary file from each other, and from text, by their first bytes."""

import re
from enum import Enum

HEAD_LENGTH = 256  # bytes that `kind_of` looks at
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1b-\x1f]")  # not white space, nor DOS's end of file


class FileKind(Enum):
    GZIP = rb"\x1f\x8b", "compressed with gzip"
    BZIP2 = rb"BZh[1-9]1AY", "compressed with bzip2"
    XZ = rb"\xfd7zXZ", "compressed with xz"
    ZSTD = rb"\x28\xb5\x2f\xfd", "compressed with zstd"
    ZIP = rb"PK\x03\x04", "a workbook or a zip archive"
    WORKBOOK = rb"\xd0\xcf\x11\xe0", "a workbook"
    PARQUET = rb"PAR1", "in Parquet"
    ARROW = rb"ARROW1", "in Arrow"
    ARROW_STREAM = rb"\xff\xff\xff\xff", "an Arrow stream"

    def __init__(self, signature: bytes, description: str) -> None:
        self.signature = re.compile(signature)
        self.description = description  # completes "The file is ..."


def kind_of(data: bytes) -> FileKind | None:
    """None for text, whose first cell may well spell a signature, such as PAR1.

    Every one of these formats soon has a control character. Their ends would tell less, since a
    file may be cut short, even to its signature alone.
    """
    head = data[:HEAD_LENGTH]
    has_signature = re.match if _CONTROL.search(head) else re.fullmatch
    return next((kind for kind in FileKind if has_signature(kind.signature, head)), None)
