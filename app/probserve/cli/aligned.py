"""Results as a text table. Rich would cut numbers short, and is slow on long tables."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from probserve.families.fit.reasons import WORDS
from probserve.tables.labels import text_of

_STATUSES = ("converged", "on the boundary", "no estimate", "not converged")
_WORDS = {"status": _STATUSES, "reason": tuple(WORDS.values())}
_WIDEST_COLUMN = 48

Named = Iterable[tuple[str, Sequence[Any]]]


def aligned(labels: Named, results: Named) -> Iterator[bytes]:
    columns = [_padded([name, *map(text_of, values)], "<") for name, values in labels]
    for name, values in results:
        if name == "term":
            columns.append(_padded([name, *values], "<"))
        elif words := _WORDS.get(name):
            columns.append(_padded([name, *(f"{code} {words[code]}" for code in values)], "<"))
        else:
            columns.append(_padded([name, *(f"{value:.7g}" for value in values)], ">"))
    for row in zip(*columns, strict=True):
        yield ("  ".join(row).rstrip() + "\n").encode(sys.stdout.encoding, "backslashreplace")


def _padded(cells: list[str], side: str) -> list[str]:
    printable = [cell if cell.isprintable() else repr(cell)[1:-1] for cell in cells]
    width = min(max(map(len, printable)), _WIDEST_COLUMN)
    return [f"{cell:{side}{width}}" for cell in printable]
