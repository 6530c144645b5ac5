"""Results as a text table. Rich would cut numbers short, and is slow on long tables."""

import sys
from collections.abc import Iterator

import pyarrow as pa

from probserve.cli.messages import printable
from probserve.estimation.outcomes import WORDS
from probserve.formats import arrow

_STATUSES = ("converged", "on the boundary", "no estimate", "not converged")
_WORDS = {"status": _STATUSES, "reason": tuple(WORDS.values())}
_WIDEST_COLUMN = 48


def text_table(table: pa.Table, labels: int) -> Iterator[bytes]:
    """The first columns are labels."""
    columns = []
    for place, (name, column) in enumerate(zip(table.schema.names, table.columns, strict=True)):
        if place < labels or arrow.is_text(column.type):
            texts = (text for chunk in column.chunks for text in arrow.texts_of(chunk).to_pylist())
            columns.append(_padded([name, *(text or "" for text in texts)], "<"))
        elif words := _WORDS.get(name):
            columns.append(_padded([name, *(f"{n} {words[n]}" for n in column.to_pylist())], "<"))
        else:
            columns.append(_padded([name, *(f"{x:.7g}" for x in arrow.numbers_of(column))], ">"))
    for row in zip(*columns, strict=True):
        yield ("  ".join(row).rstrip() + "\n").encode(sys.stdout.encoding, "backslashreplace")


def _padded(cells: list[str], side: str) -> list[str]:
    cells = [*map(printable, cells)]
    width = min(max(map(len, cells)), _WIDEST_COLUMN)
    return [f"{cell:{side}{width}}" for cell in cells]
