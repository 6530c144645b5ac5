"""The log probability of an interval, with its derivatives, from the tails and the density."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from probserve.fields import FINITE
from probserve.formulas import Formula
from probserve.tensors import Array

# Runs a formula on arrays, with any of a call's switches. It gives the logarithms, and then each
# element's gradient in the `wanted` parameters, times a `weight`.
Pointwise = Callable[..., list[Array]]

_NARROW = 0.03  # two log tails that are nearer than this lose digits in their difference
_LEVEL = 0.05  # if the log density changes by less, the quadrature is exact to rounding
_NODES = 6
_STEP = 2e-5  # of the distance over which a gradient changes


class Logs(NamedTuple):
    """Each has a last axis of elements. The derivatives are in the free parameters' units."""

    value: Array
    gradient: Array
    hessian: Array  # with no rows, if it is not wanted

    def put(self, chosen: Array, others: "Logs") -> None:
        for own, other in zip(self, others, strict=True):
            own[..., chosen] = other


@dataclass(frozen=True)
class Probabilities:
    """A distribution, with a parameter set for each element."""

    pointwise: Pointwise
    density: Formula
    inputs: Sequence[Array]  # the parameters, and any exposure
    free: Sequence[int]
    units: Array  # [free, elements]
    with_hessian: bool

    def between(self, lower: Array, upper: Array) -> Logs:
        """Of lower < X <= upper, from the tails on the side where they are smaller."""
        size, count = self.units.shape
        found = Logs(
            *map(np.empty, (count, (size, count), (size * self.with_hessian, size, count)))
        )
        is_upper = lower > -np.inf
        is_closed = is_upper & (upper < np.inf)
        if len(chosen := np.flatnonzero(is_closed)):
            is_upper[chosen] = self._taken(chosen)._run(upper[chosen], True, ())[0] < -np.log(2)
        for side, near, far in ((True, lower, upper), (False, upper, lower)):
            if len(chosen := np.flatnonzero((is_upper == side) & ~is_closed)):
                found.put(chosen, self._taken(chosen)._tail(near[chosen], side))
            if len(chosen := np.flatnonzero((is_upper == side) & is_closed)):
                found.put(chosen, self._taken(chosen)._closed(near[chosen], far[chosen], side))
        return found

    def _closed(self, near: Array, far: Array, is_upper: bool) -> Logs:
        tails = self._tail(near, is_upper), self._tail(far, is_upper)
        both = Logs(*(np.stack(each, -2) for each in zip(*tails, strict=True)))
        found = _log_of_sum(both, np.array([[1], [-1]]))
        if len(narrow := np.flatnonzero(tails[0].value - tails[1].value < _NARROW)):
            lower, width = np.minimum(near, far)[narrow], np.abs(far - near)[narrow]
            nodes, weights = _quadrature(lower, width, self.density.has_counts)
            flat = self._taken(np.tile(narrow, _NODES))._densities(nodes.ravel())
            at_nodes = Logs(*(each.reshape(each.shape[:-1] + nodes.shape) for each in flat))
            is_level = np.ptp(at_nodes.value, 0) <= _LEVEL
            integral = _log_of_sum(at_nodes, weights)
            found.put(narrow[is_level], Logs(*(each[..., is_level] for each in integral)))
        return found

    def _densities(self, x: Array) -> Logs:
        def run(formula: Formula, **more: object) -> list[Array]:
            is_checked = not formula.has_counts  # whose nodes lie between the counts
            return self.pointwise(
                formula, [x, *self.inputs], self.free, check_support=is_checked, **more
            )

        value, *gradient = run(self.density)
        rows = [
            self._in_units(run(self.density.hessian, along=1 + position, weight=unit)[1:])
            for position, unit in zip(self.free, self.units, strict=True)
            if self.with_hessian
        ]
        return Logs(
            value, self._in_units(gradient), np.reshape(rows, (len(rows), *self.units.shape))
        )

    def _tail(self, x: Array, is_upper: bool) -> Logs:
        """The Hessian is from differences of gradients, each step a parabola's through three."""
        value, *partials = self._run(x, is_upper, self.free)
        gradient = self._in_units(partials)
        hessian = np.empty((len(gradient) * self.with_hessian, *gradient.shape))
        for row, position, partial, unit in zip(hessian, self.free, partials, self.units):  # noqa: B905
            steps, slopes, own = [], [], self.inputs[position]
            for moved in self._neighbours(position, x, value, partial):
                inputs = [moved if i == position else each for i, each in enumerate(self.inputs)]
                there = replace(self, inputs=inputs)._run(x, is_upper, self.free)[1:]
                steps.append((moved - own) / unit)
                slopes.append((self._in_units(there) - gradient) / steps[-1])
            row[...] = slopes[0] + (slopes[0] - slopes[1]) * (steps[0] / (steps[1] - steps[0]))
            row[:, (steps[0] == 0) | np.isinf(own) | (value == -np.inf)] = 0
        if self.with_hessian:
            hessian = (hessian + hessian.swapaxes(0, 1)) / 2
        return Logs(value, gradient, hessian)

    def _neighbours(self, position: int, x: Array, value: Array, partial: Array) -> list[Array]:
        """Two values of a parameter: one on each side or, at an end of its domain, both inside."""
        entry, own = self.density.inputs[1 + position], self.inputs[position]
        domain, reach = entry.domain or FINITE, np.array(entry.unit)
        if self.density.has_counts:  # whose tails are smooth up to an end that is in the domain
            exposure = self.inputs[-1] if self.density.has_exposure else 1
            slack = 1 / (1 + x) / np.where(value == 0, np.maximum(exposure, 1), 1)
            below, above = own - domain.low, domain.high - own
            reach = np.fmin(below + slack * domain.includes_low, above + slack)
        elif domain.low > -np.inf:
            reach = own - domain.low
        rate = np.fmax(np.abs(partial / value), 0) + 1 / reach
        step = np.fmax(_STEP / rate, 4 * np.spacing(np.abs(own)))
        step[np.isinf(step) | ((value == 0) & (not self.density.has_counts))] = 0  # a flat tail
        step = np.where(domain.excludes(own + step), -step, step)
        return [own + step, np.where(domain.excludes(own - step), own + 2 * step, own - step)]

    def _run(self, x: Array, is_upper: bool, wanted: Sequence[int]) -> list[Array]:
        return self.pointwise(self.density.tails, [x, *self.inputs], wanted, is_upper=is_upper)

    def _in_units(self, gradients: Sequence[Array]) -> Array:
        return np.asarray(np.reshape(gradients, self.units.shape) * self.units)

    def _taken(self, chosen: Array) -> "Probabilities":
        inputs = [each.take(chosen) for each in self.inputs]
        return replace(self, inputs=inputs, units=self.units.take(chosen, 1))


def _log_of_sum(terms: Logs, weights: Array) -> Logs:
    """Over the axis before the elements'. The result is -inf, with derivatives of 0, if it is 0."""
    top = terms.value.max(0)
    parts = weights * np.exp(terms.value - np.where(top == -np.inf, 0, top))
    total = np.maximum(parts.sum(0), 0)
    shares = np.where(total == 0, 0, parts / total)
    gradient = (shares * terms.gradient).sum(1)
    apart = terms.gradient - gradient[:, None]
    hessian = terms.hessian + apart[: len(terms.hessian), None] * apart
    return Logs(top + np.log(total), gradient, np.where(shares == 0, 0, shares * hessian).sum(2))


def _quadrature(lower: Array, width: Array, is_over_counts: bool) -> tuple[Array, Array]:
    """Gauss's nodes and weights for an integral, or for a sum over counts, as [nodes, elements].

    They come from the recurrence of Gram's polynomials, which in the limit are Legendre's.
    """
    points, which = np.unique(width if is_over_counts else [np.inf], return_inverse=True)
    k, recurrence = np.arange(1, _NODES), np.zeros((len(points), _NODES, _NODES))
    recurrence[:, k, k - 1] = k * np.sqrt(
        (1 - (k / points[:, None]) ** 2).clip(0) / (16 * k * k - 4)
    )
    offsets, vectors = np.linalg.eigh(recurrence)
    nodes = lower + (is_over_counts / 2 + width * (0.5 + offsets[which].T))
    return nodes, width * vectors[which, 0].T ** 2
