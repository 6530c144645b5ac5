"""`compare`'s result as text: each ranking, and a sentence on it."""

import sys
from collections.abc import Iterator

from probserve.cli.messages import printable
from probserve.tables.work.ranking import Ranked, Ranking
from probserve.tables.work.ranking_words import cells, verdict


def ranking_text(work: Ranking, ranked: Ranked) -> Iterator[bytes]:
    for rows in ranked.rankings():
        lines = [""] * bool(rows.start) + [*filter(None, [work.title(ranked, rows)])]
        lines += [*_table(ranked, rows), verdict(ranked, rows)]
        for line in lines:
            yield f"{printable(line)}\n".encode(sys.stdout.encoding, "backslashreplace")


def _table(ranked: Ranked, rows: range) -> Iterator[str]:
    named = [cells(ranked, row) for row in rows]
    lines = [list(named[0]), *(list(each.values()) for each in named)]
    first, *widths, _ = (max(map(len, column)) for column in zip(*lines, strict=True))
    for name, *middle, last in lines:
        yield "  ".join(["", name.ljust(first), *map(str.rjust, middle, widths), last])
