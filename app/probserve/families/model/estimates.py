"""`model_fit`: the reply from what the search found, for a batch of groups at a time."""

from collections.abc import Callable, Iterator

import numpy as np

from probserve.backends.protocol import SPLIT
from probserve.errors import clipped
from probserve.estimation.outcomes import Reason, Status
from probserve.families.model.evaluation import Evaluator
from probserve.families.model.model import MISSING, SIZE
from probserve.families.model.search import highest, is_loose
from probserve.families.model.surface import Surface
from probserve.families.model.syntax import mistake
from probserve.tensors import Array

ENTRIES_AT_ONCE = 1 << 17  # of the groups' Hessians
_STEP = 1e-4  # of a standard error, for an output's derivative
_ROUNDING = 1e-8  # of such a derivative, as a share of the output
_MOST_NAMED = 6


class Estimates:
    """Each array has a first axis of groups, and is NaN where there is no estimate."""

    @np.errstate(all="ignore")
    def __init__(self, evaluator: Evaluator, progress: Callable[[float], None]) -> None:
        self._evaluator, model = evaluator, evaluator.model
        count, size, given = evaluator.count, model.size, evaluator.given_points()
        sums = evaluator.run(model.census, np.zeros(given.shape)).sums
        evaluator.refuse_faults(sums)
        self.missing, self.warnings = int(sums[:, MISSING].sum()), list[str]()
        self._surface = surface = Surface(evaluator, sums[:, SIZE])
        self._points = np.full(given.shape, np.nan)
        self._spread, self._slack = np.zeros((2, count, size, size))
        self.status = np.full(count, Status.NO_ESTIMATE)
        self.reason = np.where(sums[:, SIZE] > 0, Reason.OUTSIDE_SUPPORT, Reason.NO_OBSERVATIONS)

        present, step = (
            np.flatnonzero(sums[:, SIZE] > 0),
            max(ENTRIES_AT_ONCE // (size + 4) ** 2, 1),
        )
        for first in range(0, len(present), step):
            groups = present[first : first + step]
            is_possible = surface.is_possible(
                starts := surface.starts(given[groups], groups), groups
            )
            if not (evaluator.groups_shape or is_possible[0]):
                self._explain_start(starts, np.isnan(given).all())
            if len(groups := groups[is_possible]):
                found = highest(surface, starts[is_possible], groups, np.isnan(given[groups]))
                self._points[groups], _, self.status[groups], self.reason[groups] = found[:4]
                self._spread[groups], self._slack[groups] = found.spread, found.slack
            progress(min((first + step) / len(present), 1))

        self._points[self.status == Status.NO_ESTIMATE] = np.nan
        values, slopes = surface.parameters_at(self._points)
        self.loglik = evaluator.likelihood(values, np.arange(count), False)[0]
        self.loglik[self.status == Status.NO_ESTIMATE] = np.nan
        self._is_maximum = self.status <= Status.ON_BOUNDARY
        is_held = surface.on_a_bound(self._points)
        self.is_loose = is_loose((self._spread**2).sum(1), (self._slack**2).sum(1))
        self.is_loose &= self._is_maximum[:, None] & ~is_held
        values = np.where(is_held & (np.abs(values) > 1e200), values * np.inf, values)
        self.parameters = np.where(self.is_loose, np.nan, values)
        has_error = self._is_maximum[:, None] & ~is_held & ~self.is_loose
        self._root = np.where(has_error[:, None], self._spread * slopes[:, None], np.nan)
        self.errors = np.hypot.reduce(self._root, 1, initial=0)

    def _explain_start(self, start: Array, is_ours: bool) -> None:
        """Only data that no start could help give a status, as they do in `fit`."""
        point = self._surface.parameters_at(start)[0][0]
        line, cause, is_in_the_data = self._evaluator.first_impossible(point)
        if is_ours and is_in_the_data:
            self.warnings.append(f"Line {line}: at every start that was tried, {cause}.")
            return
        advice = (
            "Give parameters a start at which every observation is possible, or check the data."
        )
        complaint = f"The log-likelihood is -Infinity at the start: {cause}. {advice}"
        raise mistake(line, complaint, "parameters")

    def covariance(self) -> Array:
        return np.asarray(self._root.mT @ self._root)

    @np.errstate(all="ignore")
    def outputs(self) -> dict[str, tuple[Array, Array]]:
        """Each output's value, and its standard error by the delta method."""
        evaluator, model, found = self._evaluator, self._evaluator.model, {}

        def at(shift: Array | float) -> list[Array]:
            points = self._surface.parameters_at(self._points + shift)[0]
            return evaluator.run(model.only_outputs, points).outputs if model.outputs else []

        def variances(directions: Array) -> list[Array]:
            totals = [np.zeros(each.shape) for each in values]
            for shift in (
                _STEP * each for each in directions.swapaxes(0, 1) if values and each.any()
            ):
                for total, ahead, behind in zip(totals, at(shift), at(-shift), strict=True):
                    total += ((ahead - behind) / (2 * _STEP)) ** 2
            return totals

        values = at(0)
        parts = zip(values, variances(self._spread), variances(self._slack), strict=True)
        for (name, node), (value, spread, slack) in zip(model.outputs.items(), parts, strict=True):
            status = evaluator.by_row(self.status) if node.length == SPLIT else self.status
            status = status.reshape(-1, *[1] * (value.ndim - 1))
            is_maximum = status <= Status.ON_BOUNDARY
            is_lost = is_maximum & is_loose(spread + (_ROUNDING * value) ** 2, slack)
            value[is_lost | (status == Status.NO_ESTIMATE)] = np.nan
            error = np.where(is_maximum & ~np.isnan(value), np.sqrt(spread), np.nan)
            found[name] = evaluator.as_given(node, value), evaluator.as_given(node, error)
        return found

    def cautions(self) -> Iterator[str]:
        """A fit of one group says in words what its status and NaN say."""
        yield from self.warnings
        if self._evaluator.groups_shape:
            return
        names = [
            clipped(name) + f"[{at}]" * len(shape)
            for name, (shape, place, _) in self._evaluator.model.parameters.items()
            for at in np.flatnonzero(self.is_loose[0, place])
        ]
        listed = ", ".join(names[:_MOST_NAMED]) + " and others" * (len(names) > _MOST_NAMED)
        if self.reason[0] == Reason.RANK_DEFICIENT:
            yield f"The data do not determine {listed}. Remove what is redundant, or add a prior."
        elif self.reason[0] == Reason.INFINITE_COEFFICIENT:
            yield f"The likelihood rises without end along {listed}. A prior would bound it."
        elif self.status[0] == Status.NOT_CONVERGED:
            yield "The fit found no smooth maximum. Try other starts, or look for a step or an edge."
