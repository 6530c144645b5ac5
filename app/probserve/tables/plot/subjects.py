"""From a table's results, each sample that is to be drawn, with its fits."""

from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np

from probserve.distributions import DISTRIBUTIONS
from probserve.engine.plan import Result
from probserve.errors import clipped
from probserve.fields import Role
from probserve.tables.plot.sample import Drawn, Fit, Run
from probserve.tables.work.ranking import Ranked, Ranking
from probserve.tables.work.summary import Summary
from probserve.tensors import Array


class Subject(NamedTuple):
    title: str
    axis: str
    data: Drawn | None
    fits: Sequence[Fit]


def of_fits(summary: Summary, result: Result, run: Run) -> Generator[Subject, None, None]:
    distribution, outputs = (
        DISTRIBUTIONS[summary.job.plan.operation.subject],
        summary.outputs(result),
    )
    for group in range(len(summary.groups)):
        sample, given = _data(summary, group)
        fitted = {name: outputs[name][group] for name in distribution.parameter_names}
        parts = [(_axis(summary), sample, distribution.name, fitted)]
        if distribution.has_components:  # each of which has a beta distribution
            names, alphas = summary.inputs.column_names("sample"), fitted["alpha"]
            shapes = ({"alpha": each, "beta": alphas.sum() - each} for each in alphas)
            parts = [(n, x, "beta", s) for n, x, s in zip(names, sample.T, shapes, strict=True)]
        for axis, values, name, parameters in parts:
            fits = [Fit("fit", name, parameters)] * (not np.isnan([*parameters.values()]).any())
            own = (f"{n} = {parameters[n]:.5g}" for n in fitted)
            title = clipped(summary.groups.name(group)), ", ".join(own) if fits else "no estimate"
            data = Drawn.of(values, given, distribution.is_discrete, run)
            yield Subject("\n".join(filter(None, title)), axis, data, fits)


def of_ranking(ranking: Ranking, ranked: Ranked, rows: range, run: Run) -> Subject:
    fits = []
    for row in filter(ranked.is_fitted, rows):
        name, p_value = ranked.distributions[row].name, ranked.columns["p_value"][row]
        label = name + ("" if np.isnan(p_value) else f", p = {p_value:.3g}")
        fits.append(Fit(label, name, ranked.parameters(row)))
    is_discrete = ranked.distributions[rows[0]].is_discrete
    data = Drawn.of(*_data(ranking, ranked.groups[rows[0]]), is_discrete, run)
    return Subject(ranking.title(ranked, rows), _axis(ranking), data, fits)


def _data(summary: Summary, group: int) -> tuple[Array, dict[str, Array]]:
    """Its sample, and the other inputs for each observation."""
    arrays, operation = summary.job.arrays, summary.job.plan.operation
    sample = arrays[operation.sample]
    rows = arrays[operation.index] == group if operation.index in arrays else slice(None)
    given = arrays.keys() & operation.named(Role.PER_OBSERVATION)
    return sample[rows], {name: np.broadcast_to(arrays[name], len(sample))[rows] for name in given}


def _axis(summary: Summary) -> str:
    first, *others = summary.inputs.column_names(summary.job.plan.operation.sample)
    return "sample" if others else first
