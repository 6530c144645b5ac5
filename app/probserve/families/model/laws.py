"""What stands right of a ~, as nodes for its log density and its log probabilities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from probserve.backends.protocol import LAW_INPUTS, Kernel, Kind
from probserve.distributions import DISTRIBUTIONS
from probserve.distributions.common.distribution import Distribution
from probserve.families.model.graph import Graph, Node, joined
from probserve.families.model.values import Scaled, Value, log_mixture
from probserve.fields import FINITE

_NARROW = 1e-3  # two log tails that are nearer than this lose digits in their difference
_LEVEL = 2e-3  # if the log density changes by less, Gauss's two nodes are exact to rounding
_BELOW_ZERO = -math.ulp(0)


class Law(Protocol):
    @property
    def is_discrete(self) -> bool: ...

    @property
    def has_zeros(self) -> bool:
        """Whether it has been given a mass at 0, which its `density` there then is."""
        ...

    def density(self, x: Node) -> Node: ...

    def between(self, lower: Node | None, upper: Node | None) -> Node:
        """Of lower < X <= upper. At least one is given."""
        ...


@dataclass
class Plain:
    distribution: Distribution
    arguments: Sequence[Scaled]  # its parameters, and any trials
    has_zeros = False

    @property
    def is_discrete(self) -> bool:
        return self.distribution.is_discrete

    def density(self, x: Node, check_support: bool = True) -> Node:
        struct = self.distribution.formulas[0].struct
        return self._node(x, Kernel("density", struct, check_support=check_support))

    def between(self, lower: Node | None, upper: Node | None) -> Node:
        if not (lower and upper):
            end = lower or upper
            assert end
            return self._tail(end, is_upper=upper is None)
        if self.is_discrete:
            lower, upper = lower.floor(), upper.floor()
        # From the tails on the side where they are smaller. A NaN spares a kernel the other side.
        beyond = self._tail(upper, True)
        is_upper = beyond < -math.log(2)
        near = is_upper.where(
            self._tail(is_upper.where(lower, math.nan), True),
            self._tail(is_upper.where(math.nan, upper), False),
        )
        gap = is_upper.where(beyond, self._tail(is_upper.where(math.nan, lower), False)) - near

        width, is_narrow = upper - lower, gap > -_NARROW
        middle = is_narrow.where(lower + (width + self.is_discrete) * 0.5, math.nan)
        offset = ((width * width - self.is_discrete) * (1 / 12)).apply("sqrt")
        nodes = middle - offset, middle + offset
        left, right = (self.density(x, check_support=not self.is_discrete) for x in nodes)
        by_nodes = log_mixture((Scaled(width * 0.5, None),) * 2, (left, right))
        is_level = is_narrow & ((left - right).apply("abs") < _LEVEL)
        is_empty = lower.apply("greater_equal", upper) | near.equals(-math.inf)
        return is_empty.where(
            -math.inf, is_level.where(by_nodes, near + gap.apply("log_complement"))
        )

    def _tail(self, x: Node, is_upper: bool) -> Node:
        struct = self.distribution.tail_formulas[0].struct
        return self._node(x, Kernel("tail", struct, is_upper=is_upper))

    def _node(self, x: Node, kernel: Kernel) -> Node:
        ends = tuple((e.domain or FINITE).ends() for e in self.distribution.formulas[0].inputs[1:])
        kernel = kernel._replace(ends=ends, has_counts=self.is_discrete)
        factors = [x, *(each.factor or x.graph.constant(1) for each in self.arguments)]
        exponents = [None, *(each.exponent for each in self.arguments)]
        inputs = [*factors, *[None] * (LAW_INPUTS - len(factors)), *exponents]
        return x.graph.node(Kind.LAW, kernel, inputs)


@dataclass
class RarerOutcome:
    """A binomial that counts failures where they are the rarer, since 1 - p would lose digits."""

    counted: Plain
    trials: Node
    is_flipped: Node
    is_discrete, has_zeros = True, False

    def density(self, x: Node) -> Node:
        return self.counted.density(self.is_flipped.where(self.trials - x, x))

    def between(self, lower: Node | None, upper: Node | None) -> Node:
        graph = self.trials.graph
        ends = lower or graph.constant(-math.inf), upper or graph.constant(math.inf)
        flipped = (self.trials - 1 - each.floor() for each in ends[::-1])
        return self.counted.between(*map(self.is_flipped.where, flipped, ends))


def plain(distribution: Distribution, values: Sequence[Value], per: Value | None) -> Law:
    """`per` is an exposure or trials."""
    arguments = []
    for entry, value in zip(distribution.parameters, values, strict=True):
        node = value.node
        if entry.exceeds:
            node = (node > values[0].node).where(node, math.nan)
        is_positive = entry.domain and entry.domain.low == 0
        arguments.append(value.scaled if is_positive else Scaled(node, None))
    p = values[-1]
    if distribution.name == "negative_binomial" and p.logit:
        k, one = arguments[0], Scaled(None, None)
        by_mean = [k.times(Scaled(None, -p.logit)), one.over(k)]
        return Plain(DISTRIBUTIONS["generalized_negative_binomial"], by_mean)
    if distribution.name == "binomial":
        trials = per.node if per else p.node.graph.constant(1)
        if (log_p := p.logarithm) and (log_q := p.complement().exponent):
            rarer = [Scaled(None, log_p.apply("minimum", log_q)), Scaled(trials, None)]
            return RarerOutcome(Plain(distribution, rarer), trials, log_p > log_q)
        arguments.append(Scaled(trials, None))
    elif per:
        factor, exponent = per.scaled
        if factor and factor.varies:  # two negative factors make no mean
            factor = (factor < 0).where(math.nan, factor)
        arguments[0] = arguments[0].times(Scaled(factor, exponent))
    return Plain(distribution, arguments)


@dataclass
class Zero:
    graph: Graph
    is_discrete, has_zeros = False, True

    def density(self, x: Node) -> Node:
        return x.where(-math.inf, 0)

    def between(self, lower: Node | None, upper: Node | None) -> Node:
        ends = lower or self.graph.constant(-1), upper or self.graph.constant(0)
        return ((ends[0] < 0) & (ends[1] > _BELOW_ZERO)).where(0, -math.inf)


class Mixture:
    def __init__(self, share: Value, first: Law, second: Law, is_first: Node | None = None) -> None:
        self._weights, self._parts = (share.scaled, share.complement()), (first, second)
        if is_first:  # then it is known which part each observation is from
            own, other = Scaled(is_first, None), Scaled(1 - is_first, None)
            self._weights = self._weights[0].times(own), self._weights[1].times(other)
        self.is_discrete = first.is_discrete or second.is_discrete
        self.has_zeros = first.has_zeros or second.has_zeros

    def density(self, x: Node) -> Node:
        def of(part: Law) -> Node:
            found = part.density(x)
            # Beside a mass at 0, a density there counts for nothing.
            is_outweighed = self.has_zeros and not (part.has_zeros or part.is_discrete)
            return x.where(found, -math.inf) if is_outweighed else found

        return log_mixture(self._weights, (of(self._parts[0]), of(self._parts[1])))

    def between(self, lower: Node | None, upper: Node | None) -> Node:
        first, second = (each.between(lower, upper) for each in self._parts)
        return log_mixture(self._weights, (first, second))


class NotZero:
    """A law, given that its value is not 0."""

    def __init__(self, graph: Graph, law: Law) -> None:
        self._graph, self._law = graph, law
        self.is_discrete, self.has_zeros = law.is_discrete, False
        self._total = self._besides_zero(None, None)

    def density(self, x: Node) -> Node:
        return x.where(self._law.density(x) - self._total, -math.inf)

    def between(self, lower: Node | None, upper: Node | None) -> Node:
        return self._besides_zero(lower, upper) - self._total

    def _besides_zero(self, lower: Node | None, upper: Node | None) -> Node:
        zero, below = self._graph.constant(0), self._graph.constant(_BELOW_ZERO)
        positive = self._law.between(joined("maximum", lower, zero), upper)
        if isinstance(self._law, Plain | RarerOutcome):  # which are then of counts
            return positive
        negative = self._law.between(lower, joined("minimum", upper, below))
        whole = Scaled(self._graph.constant(1), None)
        return log_mixture((whole, whole), (positive, negative))


class Truncated:
    def __init__(self, law: Law, below: Node | None, above: Node | None) -> None:
        self._law, self._below, self._above = law, below, above
        self.is_discrete, self.has_zeros = law.is_discrete, law.has_zeros
        self._total = law.between(below, above)

    def density(self, x: Node) -> Node:
        found = self._law.density(x) - self._total
        if self._below:
            is_outside = x.apply("lesser_equal" if self.is_discrete else "lesser", self._below)
            if self.has_zeros:
                is_outside |= x.equals(0) & x.equals(self._below)
            found = is_outside.where(-math.inf, found)
        return (x > self._above).where(-math.inf, found) if self._above else found

    def between(self, lower: Node | None, upper: Node | None) -> Node:
        ends = joined("maximum", lower, self._below), joined("minimum", upper, self._above)
        return self._law.between(*ends) - self._total
