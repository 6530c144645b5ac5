"""A ranking in words, for the command and the page: each row's cells, and a sentence on all."""

import numpy as np

from probserve.estimation.outcomes import Status
from probserve.tables.inputs.origin import DELTA_AIC
from probserve.tables.work.ranking import REJECTED, Ranked

_FORMATS = {DELTA_AIC: ".1f", "p_value": ".3g", "anderson_darling": ".3g"}
_NOTES = {Status.ON_BOUNDARY: " (on the boundary)", Status.NOT_CONVERGED: " (not converged)"}


def cells(ranked: Ranked, row: int) -> dict[str, str]:
    """By their columns' names."""
    values = {name: column[row] for name, column in ranked.columns.items()}
    numbers = {n: "-" if np.isnan(values[n]) else f"{values[n]:{f}}" for n, f in _FORMATS.items()}
    last = ", ".join(f"{name} {value:.5g}" for name, value in ranked.parameters(row).items())
    if not ranked.is_fitted(row):
        last = f"no estimate: {ranked.why_not_fitted(row)}"
    last += _NOTES.get(values["status"], "")
    return {"distribution": ranked.distributions[row].name, **numbers, "parameters": last}


def verdict(ranked: Ranked, rows: range) -> str:
    best, p_values = ranked.distributions[rows[0]].name, ranked.columns["p_value"][rows]
    if not ranked.is_fitted(rows[0]):
        return "None of these could be fitted."
    if np.isnan(p_values[0]):
        return f"The best is {best}. No fit was tested, so it may still be a bad one."
    if p_values[0] > REJECTED:
        return f"The best is {best}, and the test does not reject it at the 1% level."
    if len(others := np.flatnonzero(p_values > REJECTED)):
        other = ranked.distributions[rows[others[0]]].name
        return f"The best by AIC is {best}, but the test rejects it. It does not reject {other}."
    return "None of these fits: the test rejects each at the 1% level."
