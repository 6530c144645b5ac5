"""What the page at /compare asks about a table. These routes change with that page."""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np
import orjson
from starlette.routing import Route

from probserve.engine.plan import Job, Result
from probserve.engine.runner import Engine
from probserve.errors import InvalidInput, clipped
from probserve.families import COMPARE
from probserve.fields import GROUPS
from probserve.formats.csv.numbers import is_number
from probserve.formats.csv.text import LONGEST_ROW
from probserve.server.exchange import Exchange, Head
from probserve.server.http.reply import Reply
from probserve.server.pipeline import Pipeline
from probserve.server.routes import csv_memory
from probserve.server.routes.csv import CsvExchange, request_of
from probserve.tables.inputs.naming import word_of
from probserve.tables.plot.geometry import histogram, quantiles
from probserve.tables.plot.ruler import Ruler
from probserve.tables.plot.subjects import Subject, of_ranking
from probserve.tables.sources.csv import CsvTable
from probserve.tables.sources.table import Reading
from probserve.tables.task import warnings_of
from probserve.tables.work.ranking import REJECTED, Ranked, Ranking
from probserve.tables.work.ranking_words import cells, verdict

MOST_GROUPS = 1000
_CELLS_SHOWN = 3
# Bytes, for the memory budget.
_A_LISTED_CHARACTER = 768  # if all are delimiters of the header
_A_RANKED_ROW, _A_DRAWN_VALUE, _A_PICTURE = 4096, 512, 1 << 22


def routes(pipeline: Pipeline) -> list[Route]:
    return [
        pipeline.route("/compare/columns", ColumnsExchange),
        pipeline.route("/compare/rankings/{drawn:int}", partial(RankingsExchange, pipeline.engine)),
    ]


class ColumnsExchange(Exchange):
    """The columns, as `compare` would find them under the same query."""

    def __init__(self, head: Head) -> None:
        self._request, self._limits = request_of(COMPARE, head), head.limits

    def decoding_bytes(self, text: memoryview) -> int:
        listed = _A_LISTED_CHARACTER * min(len(text), LONGEST_ROW)
        return csv_memory.to_read(self._request, text, self._limits) + listed

    def decode(self, body: memoryview) -> Reply:
        request = self._request
        names = frozenset[str]() if request.has_header else None
        table = CsvTable(bytes(body), Reading(names, request.mark, request.charset))
        columns = []
        for place, name in enumerate(table.header):
            below = [row[place] for row in table.first_rows if place < len(row)]
            columns.append(
                {
                    "name": clipped(name.strip()),
                    "word": word_of(name),
                    "cells": [clipped(cell) for cell in below[:_CELLS_SHOWN]],
                    "hasNumbers": any(map(is_number, below)),
                }
            )
        number = next(filter(is_number, table.header), "")
        return _json({"columns": columns, "numberInHeader": clipped(number)})


class RankingsExchange(CsvExchange):
    """The CSV route's table, with each ranking in words, and the plots of one."""

    _work: Ranking

    def __init__(self, engine: Engine, head: Head) -> None:
        super().__init__(COMPARE.name, head)
        self._run = partial(engine.run, cancellation=head.cancellation)

    def decode(self, body: memoryview) -> Job:
        job = super().decode(body)
        if not self._work.inputs.rows:
            raise InvalidInput("The table has no rows below its header.")
        if (count := len(self._work.groups)) > MOST_GROUPS:
            raise InvalidInput(
                f"That column has {count:,} labels, and this page takes {MOST_GROUPS:,}. "
                "The command probserve compare takes any number.",
                field=GROUPS.name,
            )
        return job

    def encoding_bytes(self, job: Job) -> int:
        values = job.arrays[job.plan.operation.sample].size
        own = _A_RANKED_ROW * self._work.reply_rows + _A_DRAWN_VALUE * values + _A_PICTURE
        return 2 * super().encoding_bytes(job) + own

    @np.errstate(all="ignore")
    def encode(self, job: Job, result: Result) -> Reply:
        work, ranked = self._work, self._work.ranked(result)
        rankings, drawn = list(ranked.rankings()), int(self._head.path["drawn"])
        if drawn >= len(rankings):
            raise InvalidInput(f"The rankings are numbered from 0 to {len(rankings) - 1}.")
        return _json(
            {
                "rankings": [self._described(ranked, rows) for rows in rankings],
                "picture": _picture(of_ranking(work, ranked, rankings[drawn], self._run)),
                "table": b"".join(super().encode(job, result).parts).decode(),
                "warnings": list(warnings_of(work, result, in_full=True)),
            }
        )

    def warnings(self, result: Result) -> Iterable[str]:
        return ()  # they are in the body

    def _described(self, ranked: Ranked, rows: range) -> dict[str, object]:
        fits = []
        for row in rows:
            distribution, values = ranked.distributions[row], ranked.parameters(row).items()
            parameters = {name: "Infinity" if x == math.inf else x for name, x in values}
            p_value = ranked.columns["p_value"][row]  # NaN if it was not tested
            fits.append(
                {
                    "cells": cells(ranked, row),
                    "parameters": parameters if ranked.is_fitted(row) else None,
                    "isRejected": p_value <= REJECTED,
                    "isAccepted": p_value > REJECTED,
                    "isDiscrete": distribution.is_discrete,
                    "per": distribution.per and distribution.per.name,
                }
            )
        title = self._work.title(ranked, rows)
        return {"title": title, "verdict": verdict(ranked, rows), "fits": fits}


def _picture(subject: Subject) -> dict[str, object] | None:
    if not (data := subject.data):
        return None
    ruler = Ruler(data)
    pairs = quantiles(data, ruler, subject.fits)
    return {
        "column": clipped(subject.axis),
        "size": data.size,
        "censored": data.censored,
        "ruler": {"scale": ruler.scale, "nearZero": ruler.near_zero, "isWhole": data.is_discrete},
        "distributions": [fit.distribution for fit in subject.fits],
        "histogram": histogram(data, ruler, subject.fits)._asdict(),
        "quantiles": pairs and pairs._asdict(),
    }


def _json(document: object) -> Reply:
    """In its arrays, what is not finite becomes null."""
    return Reply([orjson.dumps(document, lambda numbers: numbers.tolist())])
