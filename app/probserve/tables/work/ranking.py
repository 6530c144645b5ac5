"""`compare` on a table: each group's candidates in order, and what to say of them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from probserve.distributions.common.distribution import Distribution
from probserve.engine.plan import Result
from probserve.engine.runner import Engine
from probserve.errors import clipped
from probserve.estimation.outcomes import WORDS, Reason, Status
from probserve.families.compare import (
    ALL_PARAMETERS,
    CONTINUOUS,
    COUNTS,
    DISTRIBUTIONS_OPTION,
    can_take,
    candidates,
)
from probserve.families.goodness import STATISTICS
from probserve.fields import PER_UNIT, SAMPLE_UPPER
from probserve.tables.inputs.origin import DELTA_AIC, DISTRIBUTION, PER
from probserve.tables.inputs.values import Inputs
from probserve.tables.sources.table import Answer
from probserve.tables.work.summary import Summary
from probserve.tensors import Array

REJECTED = 0.01  # a p-value up to this
_MOST_NAMED = 12  # groups in one warning


def are_counts(arrays: Mapping[str, Array]) -> bool:
    """A range of counts that starts with 0 has -1 for its lower end."""
    given = (arrays[name] for name in ("sample", SAMPLE_UPPER.name) if name in arrays)
    ends = [each[np.isfinite(each)] for each in given]
    return all(((each >= 1 - len(ends)) & (each % 1 == 0)).all() for each in ends)


class Ranked(NamedTuple):
    """The rows of the result: for each group its counts and then its others, each best first."""

    groups: Array
    distributions: Array  # of `Distribution`
    columns: dict[str, Array]
    starts: Array  # the first row of each ranking

    def rankings(self) -> Iterator[range]:
        return map(range, self.starts, [*self.starts[1:], len(self.groups)])

    def is_fitted(self, row: int) -> bool:
        return bool(self.columns["status"][row] != Status.NO_ESTIMATE)

    def parameters(self, row: int) -> dict[str, float]:
        return {name: self.columns[name][row] for name in self.distributions[row].parameter_names}

    def why_not_fitted(self, row: int) -> str:
        reason = Reason(self.columns["reason"][row])
        return WORDS[reason] if reason else "it takes no exposure"


class Ranking(Summary):
    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self._candidates = candidates(self.job.plan.options)
        self.reply_rows *= len(self._candidates)
        inputs.table.reading.allowance.check_groups(self.reply_rows * self.reply_width)

    def options(self, arrays: Mapping[str, Array]) -> dict[str, Any]:
        request = self.inputs.request
        if request.options[DISTRIBUTIONS_OPTION.name]:
            return request.options
        may_be_counts = are_counts(arrays) if request.are_counts is None else request.are_counts
        has_per = bool(arrays.keys() & PER_UNIT)
        kinds = (COUNTS,) * (has_per or may_be_counts) + (CONTINUOUS,) * (not has_per)
        return request.options | {DISTRIBUTIONS_OPTION.name: kinds}

    @np.errstate(invalid="ignore")
    def ranked(self, result: Result) -> Ranked:
        outputs, all_ = self.outputs(result), np.array(self._candidates)
        groups, places = np.nonzero(self._is_listed(outputs["reason"]))
        is_continuous = np.array([not each.is_discrete for each in all_])[places]
        rankings, aic = 2 * groups + is_continuous, outputs["aic"][groups, places]
        least = np.full(2 * len(self.groups), np.nan)
        np.fmin.at(least, rankings, aic)
        # Two forms of one distribution differ by rounding, which must not decide their order.
        order = np.lexsort([(aic - least[rankings]).round(6), rankings])
        groups, places = groups[order], places[order]
        starts, which = np.unique(rankings[order], return_index=True, return_inverse=True)[1:]
        columns = {DELTA_AIC: (aic[order] - aic[order][starts][which]).clip(0)}
        columns |= {name: table[groups, places] for name, table in outputs.items()}
        return Ranked(groups, all_[places], columns, starts)

    def title(self, ranked: Ranked, rows: range) -> str:
        """Of one ranking: its group, and its kind if the group has both."""
        group, is_discrete = ranked.groups[rows[0]], ranked.distributions[rows[0]].is_discrete
        has_both = bool(np.ptp(ranked.groups.searchsorted([group, group + 1])) > len(rows))
        kind = "as counts" if is_discrete else "as measurements"
        return ", ".join(filter(None, (clipped(self.groups.name(group)), kind * has_both)))

    def answer(self, result: Result) -> Answer:
        """Its columns follow from the request alone, as Dask needs."""
        ranked, options = self.ranked(result), self.inputs.request.options
        names = np.array([each.name for each in ranked.distributions], object)
        shown = [DELTA_AIC, *(each.name for each in STATISTICS), "status"]
        columns = {n: ranked.columns[n] for n in shown + ["reason"] * options["include_reason"]}
        for name in ALL_PARAMETERS:
            if owners := [
                each.name for each in candidates(options) if name in each.parameter_names
            ]:
                columns[name] = np.ma.array(ranked.columns[name], mask=~np.isin(names, owners))
        words = {name: self.inputs.naming.word_for(name) for name in PER_UNIT}
        if any(words.values()):
            pers = (each.per and words[each.per.name] for each in ranked.distributions)
            columns[PER] = np.array([each or "" for each in pers], object)
        rows = self.groups.first_rows[ranked.groups]
        return Answer({DISTRIBUTION: names, **columns}, self.inputs.groups, rows)

    def explanations(
        self, result: Result, engine: Engine | None, *, with_boundaries: bool
    ) -> Iterator[str]:
        ranked = self.ranked(result)
        failures: dict[tuple[str, str], list[int]] = {}
        for row in np.flatnonzero(ranked.columns["status"] == Status.NO_ESTIMATE).tolist():
            key = ranked.distributions[row].name, ranked.why_not_fitted(row)
            failures.setdefault(key, []).append(ranked.groups[row])
        for (name, why), failed in failures.items():
            yield f"{name} has no estimate{self._for(failed, 1)}: {why}."

        status, p_value = (ranked.columns[name][ranked.starts] for name in ("status", "p_value"))
        groups, is_fitted = ranked.groups[ranked.starts], status != Status.NO_ESTIMATE
        if len(unfinished := np.unique(groups[status == Status.NOT_CONVERGED])):
            yield f"The best fit did not converge{self._for(unfinished)}."
        if self.job.plan.options["replicates"] and len(
            untested := np.unique(groups[is_fitted & np.isnan(p_value)])
        ):
            yield (
                f"No fit was tested{self._for(untested)}, as censored or very few data have no "
                "p-value. The first in the ranking may still fit badly."
            )
        if len(rejected := np.setdiff1d(groups[p_value <= REJECTED], groups[p_value > REJECTED])):
            yield (
                f"The best fit is rejected at the 1% level{self._for(rejected)}, so tails and "
                "thresholds from it may be far off."
            )
        if with_boundaries and len(np.unique(groups)) < len(groups):
            yield (
                "Counts and continuous distributions are ranked apart. Whole numbers may be "
                "either: say which with distributions=counts or distributions=continuous."
            )

    def _is_listed(self, reasons: Array) -> Array:
        """A candidate that was not named is left out where its support does not hold the sample."""
        plan, named = self.job.plan, self.inputs.request.options[DISTRIBUTIONS_OPTION.name]
        is_listed = reasons != Reason.OUTSIDE_SUPPORT
        for place, each in enumerate(self._candidates):
            is_listed[:, place] &= (reasons[:, place] != Reason.ZERO) | _holds_its_poles(each)
            is_listed[:, place] &= can_take(each, plan)
            is_listed[:, place] |= each.name in named
        return np.asarray(is_listed | ~is_listed.any(1, keepdims=True))

    def _for(self, groups: Sequence[int] | Array, most: int = _MOST_NAMED) -> str:
        names = ", ".join(f"'{clipped(self.groups.name(each))}'" for each in groups[:most])
        more = f" and {len(groups) - most} more" if len(groups) > most else ""
        return f" for {names}{more}" if self.inputs.groups else ""


@np.errstate(all="ignore")
def _holds_its_poles(distribution: Distribution) -> bool:
    examples = (np.array(each.example[0], float) for each in distribution.parameters)
    poles = np.array(distribution.poles, float)
    return bool(np.all(distribution.textbook(poles, *examples).in_support)) if len(poles) else True
