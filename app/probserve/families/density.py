"""`pdf` and `pdf_grad`: a density for each sample."""

from collections.abc import Iterator
from dataclasses import dataclass

from probserve.distributions import DISTRIBUTIONS
from probserve.engine.family import Family
from probserve.engine.operation import Operation, with_gradients
from probserve.engine.results import BaseResult
from probserve.fields import EXPOSURE, GROUPS, NUM_GROUPS, Option, Output
from probserve.tensors import Array

_SWITCHES = (
    Option("is_log", "Whether to return the log density. Default: false.", default=False),
    Option(
        "check_support", "If false, the formula is applied anywhere. Default: true.", default=True
    ),
)


@dataclass(frozen=True, eq=False)
class PdfResult(BaseResult):
    density: Array
    outside_support: int


@dataclass(frozen=True, eq=False)
class PdfGradResult(BaseResult):
    density: Array | None
    gradients: dict[str, Array]
    outside_support: int


class Density(Family):
    name = "pdf"
    description = "Densities. Parameters line up with the sample's leading axes."
    table_rows = "observations"

    def operations(self) -> Iterator[Operation]:
        for each in DISTRIBUTIONS.values():
            density = Operation(
                family=self,
                subject=each.name,
                summary=f"Density of {each.title}",
                formulas=each.formulas,
                inputs=(each.sample, *each.parameters),
                outputs=(Output("density", "The density, or with is_log its logarithm."),),
                result_type=PdfResult,
                extra_inputs=(GROUPS, EXPOSURE) if each.takes_exposure else (GROUPS,),
                own_options=(*_SWITCHES, NUM_GROUPS),
                totals=("outside_support",),
                foreign_names=each.foreign_names,
            )
            yield from (density, with_gradients(density, PdfGradResult))
