"""Operations: what one request can ask for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from probserve.catalog.distributions import DISTRIBUTIONS, Distribution
from probserve.catalog.inputs import FLOAT_DTYPES, Input, Option
from probserve.catalog.operators import OPERATORS, Operator
from probserve.errors import unknown_name

Family = Literal["pdf", "elementwise"]

DEVICES = ("auto", "cpu", "gpu")
GRAD_OUTPUT = Input(
    "grad_output",
    "The weight of each result in the gradients. It may not enlarge the result. Default: ones.",
    (1,),
)


@dataclass(frozen=True, eq=False)
class Operation:
    family: Family
    subject: str  # the distribution or operator, as the caller names it
    kernel: str
    summary: str
    inputs: tuple[Input, ...]
    value_name: str
    dtypes: tuple[str, ...]
    own_options: tuple[Option, ...] = ()
    with_gradients: bool = False
    has_components: bool = False
    lines_up_from_the_end: bool = False  # NumPy's rule, in place of leading axes
    foreign_names: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def name(self) -> str:
        """The operation id and the model name."""
        return f"{self.family}_{self.subject}{'_grad' if self.with_gradients else ''}"

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self.inputs)

    @cached_property
    def tensors(self) -> Mapping[str, Input]:
        """The inputs, and those that are optional."""
        optional = (GRAD_OUTPUT,) if self.with_gradients else ()
        return {entry.name: entry for entry in (*self.inputs, *optional)}

    @cached_property
    def options(self) -> Mapping[str, Option]:
        for_gradients = (
            Option("wrt", "Which gradients. Default: all.", self.input_names, is_list=True),
            Option("include_value", f"Whether to return the {self.value_name}. Default: true."),
        )
        options = (
            *self.own_options,
            *(for_gradients if self.with_gradients else ()),
            Option("dtype", "Inputs are rounded to it, and results are in it.", self.dtypes),
            Option("device", "Where to compute. Default: auto.", DEVICES),
        )
        return {option.name: option for option in options}


def _density(distribution: Distribution) -> Operation:
    return Operation(
        family="pdf",
        subject=distribution.name,
        kernel=distribution.name,
        summary=f"Density of the {distribution.name.replace('_', ' ')} distribution",
        inputs=(distribution.sample, *distribution.parameters),
        value_name="density",
        dtypes=FLOAT_DTYPES,
        own_options=(
            Option("is_log", "Whether to return the log density. Default: false."),
            Option("check_support", "If false, the formula is applied anywhere. Default: true."),
        ),
        has_components=distribution.has_components,
        foreign_names=distribution.foreign_names,
    )


def _elementwise(name: str, operator: Operator) -> Operation:
    return Operation(
        family="elementwise",
        subject=name,
        kernel=operator.name,
        summary=operator.summary,
        inputs=(
            Input("lhs", "The left operand.", (1, 2, 7)),
            Input("rhs", "The right operand.", (2,), integer_domain=operator.integer_rhs),
        ),
        value_name="result",
        dtypes=operator.dtypes,
        lines_up_from_the_end=True,
    )


def _all_operations() -> Iterator[Operation]:
    densities = map(_density, DISTRIBUTIONS.values())
    for forward in (*densities, *map(_elementwise, OPERATORS, OPERATORS.values())):
        yield forward
        summary = f"{forward.summary}, with gradients"
        yield replace(forward, summary=summary, dtypes=FLOAT_DTYPES, with_gradients=True)


OPERATIONS = {operation.name: operation for operation in _all_operations()}
_BY_SUBJECT = {
    (each.family, each.subject, each.with_gradients): each for each in OPERATIONS.values()
}
_SUBJECT_KINDS = {"pdf": "distribution", "elementwise": "operator"}


def find_operation(family: Family, subject: str, *, with_gradients: bool) -> Operation:
    operation = _BY_SUBJECT.get((family, str(subject), with_gradients))
    if operation is None:
        known = (each.subject for each in OPERATIONS.values() if each.family == family)
        raise unknown_name(_SUBJECT_KINDS[family], subject, known)
    return operation


def find_model(name: str) -> Operation:
    if name not in OPERATIONS:
        raise unknown_name("model", name, OPERATIONS)
    return OPERATIONS[name]
