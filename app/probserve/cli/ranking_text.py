"""`compare`'s result as text: each ranking, and a sentence on it."""

import sys
from collections.abc import Iterator

import numpy as np

from probserve.cli.messages import printable
from probserve.estimation.outcomes import Status
from probserve.tables.inputs.origin import DELTA_AIC
from probserve.tables.work.ranking import REJECTED, Ranked, Ranking

_FORMATS = {DELTA_AIC: ".1f", "p_value": ".3g", "anderson_darling": ".3g"}
_NOTES = {Status.ON_BOUNDARY: " (on the boundary)", Status.NOT_CONVERGED: " (not converged)"}


def ranking_text(work: Ranking, ranked: Ranked) -> Iterator[bytes]:
    for rows in ranked.rankings():
        lines = [""] * bool(rows.start) + [*filter(None, [work.title(ranked, rows)])]
        lines += [*_table(ranked, rows), _verdict(ranked, rows)]
        for line in lines:
            yield f"{printable(line)}\n".encode(sys.stdout.encoding, "backslashreplace")


def _table(ranked: Ranked, rows: range) -> Iterator[str]:
    cells = [["distribution", *_FORMATS, "parameters"]]
    for row in rows:
        distribution, status = ranked.distributions[row], ranked.columns["status"][row]
        values = {name: column[row] for name, column in ranked.columns.items()}
        numbers = ("-" if np.isnan(values[n]) else f"{values[n]:{f}}" for n, f in _FORMATS.items())
        last = ", ".join(f"{name} {values[name]:.5g}" for name in distribution.parameter_names)
        if status == Status.NO_ESTIMATE:
            last = f"no estimate: {ranked.why_not_fitted(row)}"
        cells.append([distribution.name, *numbers, last + _NOTES.get(status, "")])
    first, *widths, _ = (max(map(len, column)) for column in zip(*cells, strict=True))
    for name, *middle, last in cells:
        yield "  ".join(["", name.ljust(first), *map(str.rjust, middle, widths), last])


def _verdict(ranked: Ranked, rows: range) -> str:
    best, p_values = ranked.distributions[rows[0]].name, ranked.columns["p_value"][rows]
    if ranked.columns["status"][rows[0]] == Status.NO_ESTIMATE:
        return "None of these could be fitted."
    if np.isnan(p_values[0]):
        return f"The best is {best}. No fit was tested, so it may still be a bad one."
    if p_values[0] > REJECTED:
        return f"The best is {best}, and the test does not reject it at the 1% level."
    if len(others := np.flatnonzero(p_values > REJECTED)):
        other = ranked.distributions[rows[others[0]]].name
        return f"The best by AIC is {best}, but the test rejects it. It does not reject {other}."
    return "None of these fits: the test rejects each at the 1% level."
