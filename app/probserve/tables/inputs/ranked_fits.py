"""`compare`'s table as parameters: the rows of one distribution, or each label's best."""

from dataclasses import replace

import numpy as np

from probserve.errors import InvalidInput, clipped
from probserve.families import COMPARE
from probserve.families.best import BEST, CHOICE
from probserve.families.compare import ALL_PARAMETERS, CANDIDATES, DISTRIBUTIONS_OPTION
from probserve.tables.inputs.lookup import FIELD, Fits, no_column
from probserve.tables.inputs.origin import DELTA_AIC, DISTRIBUTION, Origin, place_of_per, word_in
from probserve.tables.inputs.values import Inputs
from probserve.tables.labels import Groups
from probserve.tables.request import TableRequest, is_by_group, parameters_of
from probserve.tables.sources.table import Table
from probserve.tensors import Array

_NAMES = [each.name for each in CANDIDATES]
_BYTES_A_ROW = 40 * len(ALL_PARAMETERS)  # as each is read, chosen and looked up
_RESULTS = {DELTA_AIC, "loglik", *(each.name for each in COMPARE.outputs)}
_RESULTS |= {f"se_{name}" for name in ALL_PARAMETERS}


def fits_in(request: TableRequest, table: Table) -> Fits:
    if request.operation is COMPARE:
        raise InvalidInput("compare takes no table of parameters.", field=FIELD)
    is_ranked = request.operation.subject == BEST or _is_ranking(table)
    return RankedFits(request, table) if is_ranked else Fits(request, table)


def own_fits(request: TableRequest, table: Table) -> Fits | None:
    """Those of a ranking that is itself the table to be scored."""
    operation = request.operation
    is_own = not (is_by_group(operation) or any(map(request.inputs.get, parameters_of(operation))))
    return (
        _OwnFits(request, table)
        if operation.subject == BEST or (is_own and _is_ranking(table))
        else None
    )


class RankedFits(Fits):
    """To `best`, a table of one distribution's fits is a ranking too."""

    def __init__(self, request: TableRequest, table: Table) -> None:
        subject, header = request.operation.subject, [name.strip() for name in table.header]
        if not table.alike(DISTRIBUTION):
            remedy = "Give one as parameters, or as the table itself"
            raise InvalidInput(f"{BEST} needs a table that compare wrote. {remedy}.", field=FIELD)
        column = table.alike(DISTRIBUTION)[-1]
        table.reading.allowance.claim(len(table) * _BYTES_A_ROW)
        self.rows, places = _chosen(table, column, subject)
        chosen = [CANDIDATES[each] for each in np.unique(places)]
        self.supplies = [n for n in parameters_of(request.operation) if not request.inputs.get(n)]
        needed = {name for each in chosen for name in each.parameter_names} & {*self.supplies}
        start = column if _is_ranking(table) else 0
        fields = [at for at in range(start, len(header)) if header[at] in needed]
        if lacking := needed - {header[at] for at in fields}:
            raise no_column(sorted(lacking), subject)
        self.origin = _origin(table, column, self.rows, places)
        self._read(table, fields, min([column, *fields]), set(), _RESULTS)

        self._labels = [replace(each, indices=each.indices[self.rows]) for each in self._labels]
        held = {name: values[self.rows] for name, values in self._values.items()}
        blanks = dict.fromkeys(self.supplies, np.full(len(places), np.nan))
        self._values = blanks | held | {CHOICE.name: places.astype(float)}
        self._is_unfitted = np.zeros(len(places), bool)
        for name, values in held.items():
            has_it = np.array([name in each.parameter_names for each in CANDIDATES])
            self._is_unfitted |= np.isnan(values) & has_it[places]


class _OwnFits(RankedFits):
    """Only the chosen rows get results."""

    def check(self, inputs: Inputs) -> None:
        inputs.chosen_rows = self.rows

    def _fit_of_each_row(self, inputs: Inputs) -> Array:
        fits = np.full(inputs.rows, len(self.rows))
        fits[self.rows] = np.arange(len(self.rows))
        return fits


def _is_ranking(table: Table) -> bool:
    named = table.alike(DISTRIBUTION)
    return bool(named) and any(place > named[-1] for place in table.alike(DELTA_AIC))


def _chosen(table: Table, column: int, distribution: str) -> tuple[Array, Array]:
    """The rows, and their distributions' places among the candidates."""
    names = _cells(table, column)
    if unknown := sorted({*names} - {*_NAMES}):
        complaint = f"name '{clipped(unknown[0])}', which is no distribution that is ranked"
        raise InvalidInput(f"The parameters {complaint}.", field=FIELD)
    places = np.array([*map(_NAMES.index, names)], int)
    rows = np.flatnonzero((names == distribution) | (distribution == BEST))
    if len(names) and not len(rows):
        complaint = f"have no {distribution}. They have: {', '.join(dict.fromkeys(names))}"
        raise InvalidInput(f"The parameters {complaint}.", field=FIELD)
    if len(names) and distribution == BEST and _is_ranking(table):
        rows = _first_of_each_label(table, column, places)
    return rows, places[rows]


def _first_of_each_label(table: Table, column: int, places: Array) -> Array:
    """The labels are the named columns before the distribution's, and a frame's named index."""
    data = table.data_places()
    named = (at for at, name in enumerate(table.header) if name.strip() and name[:2] != "__")
    labels = [table.labels(at).merged() for at in named if at < column or at not in data]
    groups = Groups(labels, len(places))
    is_discrete = np.array([each.is_discrete for each in CANDIDATES])[places]
    if (is_discrete != is_discrete[groups.first_rows][groups.indices]).any():
        raise InvalidInput(
            "The parameters rank both counts and continuous distributions, so two are best. "
            "Run compare again with distributions=counts or distributions=continuous.",
            field=DISTRIBUTIONS_OPTION.name,
        )
    return groups.first_rows


def _origin(table: Table, column: int, rows: Array, places: Array) -> Origin:
    """Of `per`, only the rows count whose distribution takes that input."""
    per = place_of_per(table, column)
    words = _cells(table, per[0])[rows] if per else np.array([])
    pairs = dict.fromkeys(zip((CANDIDATES[each].per for each in places), words, strict=False))
    given = next((entry for entry, word in pairs if entry and word), None)
    exposures = [word for entry, word in pairs if given and entry is given]
    return Origin([column, *per], exposures, given.name if given else "")


def _cells(table: Table, place: int) -> Array:
    labels = table.labels(place)
    words = np.array([*map(word_in, labels.texts)], object)
    return np.asarray(words[labels.indices])
