"""The last columns of a table of fits, which say how they were made."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from probserve.distributions import DISTRIBUTIONS
from probserve.errors import InvalidInput, clipped
from probserve.formats.csv.writing import as_sent
from probserve.tables.sources.table import Table
from probserve.tensors import Array

DISTRIBUTION, PER, DELTA_AIC = "distribution", "per", "delta_aic"


def origin_columns(distribution: str, exposure: str | None, rows: int) -> dict[str, Array]:
    said = {DISTRIBUTION: distribution, PER: exposure}
    return {name: np.full(rows, word, object) for name, word in said.items() if word}


@dataclass(frozen=True)
class Origin:
    """It has no places if the table is of format version 1, or is not of our making."""

    places: Sequence[int] = ()
    exposures: Sequence[str] = ()  # each that a row names; empty for a row that had none
    per: str = ""  # the input that they were, if the distribution does not say


def origin_of(table: Table, distribution: str, field: str) -> Origin:
    """Refuses the fits of another distribution."""
    if not table.alike(DISTRIBUTION):
        return Origin()
    place = table.alike(DISTRIBUTION)[-1]
    names = set(_words(table, place)) - {""}
    # A column of either name before a fit's own results is one of its labels.
    status = next((at for at in table.alike("status") if at - 1 in table.alike("loglik")), None)
    is_last = status is not None and place > status
    is_named = names & DISTRIBUTIONS.keys() or not len(table)  # as Dask's outline of one
    if not is_last and (not is_named or (status and len(names) > 1)):
        return Origin()
    if others := sorted(names - {distribution}):
        raise InvalidInput(
            f"The parameters are those of a fit of {clipped(others[0])}, not of {distribution}. "
            f"To use them all the same, drop the column '{DISTRIBUTION}'.",
            field=field,
        )
    per = origin_after(table, (status or 0) if is_last else -1)
    return Origin([place, *per.places], per.exposures)


def origin_after(table: Table, first: int) -> Origin:
    """What `per` alone says. Up to the column `first` it would be a label."""
    per = place_of_per(table, first)
    return Origin(per, _words(table, per[0]) if per else ())


def place_of_per(table: Table, first: int) -> list[int]:
    """In a list, which is empty if there is no such column after the `first`."""
    return [place for place in table.alike(PER) if place > first][-1:]


def word_in(cell: str | None) -> str:
    return as_sent(cell or "").strip()


def _words(table: Table, place: int) -> list[str]:
    labels = table.labels(place)
    used = (labels.texts[index] for index in labels.used.tolist())
    return list(dict.fromkeys(map(word_in, used)))
