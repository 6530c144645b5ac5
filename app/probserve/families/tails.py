"""`cdf` and `sf`, with their gradients, and `quantile`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from probserve.distributions import DISTRIBUTIONS
from probserve.distributions.common.distribution import LEVEL, Distribution
from probserve.engine.family import Family
from probserve.engine.operation import BaseResult, Operation, Options, with_gradients
from probserve.fields import GROUPS, NUM_GROUPS, Option, Output
from probserve.tensors import Array

_IS_LOG = Option("is_log", "Whether the probability is a logarithm. Default: false.", default=False)
_INCLUSIVE = Option(
    "inclusive", "Whether to give P(X >= x), a count's p-value. Default: false.", default=False
)
_UPPER = Option("upper", "Whether the probability is P(X > x). Default: false.", default=False)


@dataclass(frozen=True, eq=False)
class TailResult(BaseResult):
    probability: Array


@dataclass(frozen=True, eq=False)
class TailGradResult(BaseResult):
    probability: Array | None
    gradients: dict[str, Array]


@dataclass(frozen=True, eq=False)
class QuantileResult(BaseResult):
    quantile: Array


class Cdf(Family):
    name = "cdf"
    description = "The probability of a value at or below the sample."
    table_rows = "observations"
    _title, _event = "Lower tail", "P(X <= x)"
    _options: tuple[Option, ...] = (_IS_LOG,)

    def operations(self) -> Iterator[Operation]:
        for each in DISTRIBUTIONS.values():
            if each.tails:
                yield from self._operations_of(each)

    def _operations_of(self, each: Distribution) -> tuple[Operation, ...]:
        sample = replace(each.sample, meaning="Where to evaluate: any number.")
        tail = Operation(
            family=self,
            subject=each.name,
            summary=f"{self._title}, {self._event}, under {each.title}",
            formulas=each.tail_formulas,
            inputs=(sample, *each.parameters),
            outputs=(Output("probability", f"{self._event}, or with is_log its logarithm."),),
            result_type=TailResult,
            extra_inputs=(GROUPS, *each.extra_inputs),
            own_options=(*self._options, NUM_GROUPS),
            foreign_names=each.foreign_names,
        )
        return tail, with_gradients(tail, TailGradResult)


class Sf(Cdf):
    name = "sf"
    description = "The probability of a value above the sample."
    _title, _event = "Upper tail or survival function", "P(X > x)"
    _options = (_IS_LOG, _INCLUSIVE)

    def switches(self, options: Options) -> dict[str, bool]:
        return {"is_upper": True, "is_inclusive": options[_INCLUSIVE.name]}


class Quantile(Cdf):
    name = "quantile"
    description = "The least value whose cdf reaches the probability."
    _options = (_IS_LOG, _UPPER)

    def _operations_of(self, each: Distribution) -> tuple[Operation, ...]:
        quantile = replace(
            super()._operations_of(each)[0],
            summary=f"Quantile of {each.title}",
            formulas=each.quantile_formulas,
            inputs=(LEVEL, *each.parameters),
            outputs=(Output("quantile", "At 0 and 1, an end of the support."),),
            result_type=QuantileResult,
        )
        return (quantile,)

    def switches(self, options: Options) -> dict[str, bool]:
        return {"is_upper": options[_UPPER.name]}
