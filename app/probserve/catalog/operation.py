"""An operation: what one request can ask for."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from probserve.catalog.distributions import Distribution
from probserve.catalog.inputs import FLOAT_DTYPES, Input, Option, Output

Family = Literal["pdf", "elementwise", "loglik", "fit"]

DEVICES = ("auto", "cpu", "gpu")
KEEP = "keep"


@dataclass(frozen=True, eq=False)
class Operation:
    family: Family
    subject: str  # the distribution or operator, as the caller names it
    kernel: str
    summary: str
    inputs: tuple[Input, ...]  # the sample and parameters, or the operands
    outputs: tuple[Output, ...]
    extra_inputs: tuple[Input, ...] = ()  # optional, and without gradients
    own_options: tuple[Option, ...] = ()
    totals: tuple[str, ...] = ()  # the reply's plain integers
    dtypes: tuple[str, ...] = FLOAT_DTYPES
    devices: tuple[str, ...] = ("cpu", "gpu")
    distribution: Distribution | None = None
    with_gradients: bool = False  # the /grad form of another operation

    @cached_property
    def name(self) -> str:
        """The operation id and the model name."""
        return f"{self.family}_{self.subject}{'_grad' if self.with_gradients else ''}"

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self.inputs)

    @cached_property
    def required(self) -> tuple[str, ...]:
        return self.input_names[:1] if self.family == "fit" else self.input_names

    @cached_property
    def tensors(self) -> Mapping[str, Input]:
        return {entry.name: entry for entry in (*self.inputs, *self.extra_inputs)}

    @cached_property
    def options(self) -> Mapping[str, Option]:
        rounding = "Results are float64" if self.sums_observations else "Results are in it"
        shared = (
            Option("dtype", f"Inputs are rounded to it. {rounding}.", "choice", self.dtypes),
            Option("device", "Where to compute. Default: auto.", "choice", DEVICES),
            Option(KEEP, "Inputs to keep for later requests.", "list", tuple(self.tensors)),
        )
        return {option.name: option for option in (*self.own_options, *shared)}

    @cached_property
    def value_name(self) -> str:
        return self.outputs[0].name

    @cached_property
    def sums_observations(self) -> bool:
        return self.family in ("loglik", "fit")

    @cached_property
    def has_components(self) -> bool:
        return self.distribution is not None and self.distribution.has_components

    @property
    def lines_up_from_the_end(self) -> bool:
        """NumPy's rule, in place of leading axes."""
        return self.distribution is None

    @property
    def foreign_names(self) -> Mapping[str, str]:
        return self.distribution.foreign_names if self.distribution else {}

    def nested(self, tensors: Mapping[str, object]) -> dict[str, Any]:
        """From outputs by name to the fields of a JSON reply or a result."""
        fields: dict[str, Any] = {}
        for output in self.outputs:
            holder = fields.setdefault(output.within, {}) if output.within else fields
            if output.name in tensors:
                holder[output.key] = tensors[output.name]
        return fields
