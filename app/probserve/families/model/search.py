"""Looking for a model's highest maximum: from which starts, and how often."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from probserve.estimation.climbing import MANY_UNKNOWNS, RUNAWAY, climb, units_at
from probserve.estimation.outcomes import Reason, Status
from probserve.estimation.verdict import verdict
from probserve.families.model.surface import SAME, Surface
from probserve.tensors import Array

_NUDGES, _BEST_SCATTERED = 3, 8
_SWEEPS, _MORE_SWEEPS = 4, 20
_WELL_APART = 1e-3  # in the log-likelihood for each observation
_SLACK = 0.01  # of a variance: if more of it lies along level directions, it means nothing


class Found(NamedTuple):
    point: Array  # in coordinates, as are the spread and the slack: see `Verdict`
    value: Array
    status: Array
    reason: Array
    spread: Array
    slack: Array

    @classmethod
    def nothing(cls, has_data: Array, size: int) -> "Found":
        """What a group is left with if it has no possible start."""
        count, reason = (
            len(has_data),
            np.where(has_data, Reason.OUTSIDE_SUPPORT, Reason.NO_OBSERVATIONS),
        )
        point, value = np.full((count, size), np.nan), np.full(count, np.nan)
        status = np.full(count, Status.NO_ESTIMATE)
        return cls(point, value, status, reason, *np.zeros((2, count, size, size)))

    def rows(self, chosen: Array) -> "Found":
        return Found(*(each[chosen] for each in self))

    def put(self, chosen: Array, others: "Found") -> None:
        for own, new in zip(self, others, strict=True):
            own[chosen] = new

    @property
    def is_loose(self) -> Array:
        """For each parameter: whether the data leave it undetermined."""
        return is_loose((self.spread**2).sum(1), (self.slack**2).sum(1))

    @property
    def is_sure(self) -> Array:
        return np.asarray((self.status <= Status.ON_BOUNDARY) & (self.reason == Reason.NONE))

    def is_better(self, old: "Found", is_mixture: bool) -> Array:
        """A maximum beats what is none, since a mixture's likelihood has no bound.

        In other models, a ridge or a plateau loses to any point that is well above it.
        """
        is_apart = (np.abs(self.value - old.value) > _WELL_APART) & (not is_mixture)
        unconverged = 1 + (is_apart & ~self.is_sure & ~old.is_sure)
        ranks = [np.choose(each.status, [2, 2, 0, unconverged]) for each in (self, old)]
        gain = (self.value - old.value) / (SAME * (np.abs(self.value) + 1))
        is_higher = (gain > 1) | ((gain > -1) & (self.status < old.status))
        return np.asarray((ranks[0] > ranks[1]) | ((ranks[0] == ranks[1]) & is_higher))


def is_loose(spread: Array, slack: Array) -> Array:
    """From a quantity's variances along the two kinds of direction."""
    return np.asarray(slack > _SLACK * spread)


def highest(surface: Surface, start: Array, groups: Array, is_open: Array) -> Found:
    """`is_open` are the parameters that were given no start. Chance has a fixed seed."""
    model = surface.model
    is_small, first = model.size <= MANY_UNKNOWNS, start
    if is_small and not model.is_mixture and (model.is_rugged or surface.is_scale.sum() > 1):
        is_scanned = is_open & (surface.is_scale | (model.is_rugged & ~surface.is_bounded))
        first = surface.scanned(surface.scanned(start, groups, is_scanned), groups, is_scanned)
    found = _settled(surface, first, groups)

    def try_again(rows: Array, tries: Array) -> None:
        """`tries` has several starts for each of those rows, on a middle axis."""
        own, column = np.nonzero(np.isfinite(surface.values(tries, groups[rows])))
        others = _settled(surface, tries[own, column], groups[rows[own]]) if len(own) else found
        for each in np.unique(column):
            new, old = np.flatnonzero(column == each), rows[own[column == each]]
            is_better = others.rows(new).is_better(found.rows(old), model.is_mixture)
            found.put(old[is_better], others.rows(new[is_better]))

    def scatter(is_chosen: Array, sweeps: int, count: int | None = None) -> None:
        if len(rows := np.flatnonzero(is_chosen)):
            tries = surface.scattered(start[rows], groups[rows], is_open[rows], sweeps)
            try_again(rows, tries[:, :count])

    is_blind = np.asarray(is_open.any(1) & is_small)
    scatter(is_blind & model.is_rugged & (not model.is_mixture), _SWEEPS, _BEST_SCATTERED)
    if len(rows := np.flatnonzero((is_blind & model.is_mixture) | ~found.is_sure)):
        tries = _nudged(surface, found.rows(rows), start[rows], groups[rows])
        if model.is_mixture and is_small:
            tries = np.concatenate([tries, *_shared_out(surface, start[rows], groups[rows])], 1)
        elif is_small:
            tries = np.concatenate([tries, start[rows, None]], 1)
        try_again(rows, tries if is_small else tries[:, :1])
    scatter(is_blind & model.is_rugged & ~found.is_sure, _MORE_SWEEPS)
    found.point[found.status == Status.NO_ESTIMATE] = np.nan
    return found


def _nudged(surface: Surface, found: Found, start: Array, groups: Array) -> Array:
    """Off a saddle, and out of any symmetry."""
    is_lost = surface.on_a_bound(found.point) | (found.status == Status.NO_ESTIMATE)[:, None]
    centre = np.where(is_lost, start, found.point)
    noise = np.random.default_rng(0).normal(0, 0.7, (_NUDGES, start.shape[1]))
    units = units_at(surface.function, centre, groups, surface.is_bounded)
    return np.asarray(centre[:, None] + noise * units[:, None])


def _shared_out(surface: Surface, start: Array, groups: Array) -> Iterator[Array]:
    for apart in surface.with_known_parts:
        points = apart.scanned(start, groups, apart.is_scale)
        if len(some := np.flatnonzero(apart.is_possible(points, groups))):
            points[some] = climb(apart.function, points[some], groups[some], apart.is_bounded).point
        yield points[:, None]


def _settled(surface: Surface, start: Array, groups: Array) -> Found:
    """Where a climb finds no plain maximum, it may be near a bound or on a plateau."""
    found = _climbed(surface, start, groups)
    for is_first in (True, False):
        if len(left := np.flatnonzero(found.status != Status.CONVERGED)):
            old = found.point[left]
            points = surface.scanned(old, groups[left], surface.is_bounded & is_first)
            points = surface.moved_to_bounds(points, groups[left])
            is_new = (surface.on_a_bound(points) > surface.on_a_bound(old)).any(1) | is_first
            if len(left := left[is_new]):
                found.put(left, _climbed(surface, points[is_new], groups[left]))
    is_far = (np.abs(found.point - start) > RUNAWAY) & ~surface.on_a_bound(found.point)
    is_far &= found.is_loose | (found.status == Status.NOT_CONVERGED)[:, None]
    is_unbounded = (is_far & surface.is_scale).any(1)
    found.status[is_unbounded], found.reason[is_unbounded] = Status.NO_ESTIMATE, Reason.UNBOUNDED
    return found


def _climbed(surface: Surface, start: Array, groups: Array) -> Found:
    summit = climb(surface.function, start, groups, surface.is_bounded)
    point, is_maximum, is_endless, spread, slack = verdict(
        surface.function, summit, groups, surface.sizes[groups]
    )
    is_held = surface.on_a_bound(point)
    has_slack = slack.any(2).sum(1) > is_held.sum(1)  # each of those has a level direction
    slack *= ~is_held[:, None]
    has_loose = is_loose((spread**2).sum(1), (slack**2).sum(1)).any(1)
    is_maximum &= has_loose | ~has_slack
    status = Status.of(converged=is_maximum, on_boundary=is_held.any(1) | has_loose)
    is_certain = np.abs(summit.value) < SAME  # as is every observation
    reason = np.where(is_endless | is_certain, Reason.INFINITE_COEFFICIENT, Reason.RANK_DEFICIENT)
    reason = np.where(is_maximum & has_loose, reason, Reason.NONE)
    is_unbounded = is_certain & (is_held & surface.is_scale & (point > 0)).any(1)  # at infinity
    status[is_unbounded], reason[is_unbounded] = Status.NO_ESTIMATE, Reason.UNBOUNDED
    return Found(point, summit.value, status, reason, spread, slack)
