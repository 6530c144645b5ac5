"""`elementwise` and `elementwise_grad`: an operator on each pair of elements."""

from collections.abc import Iterator
from dataclasses import dataclass

from probserve.engine.family import Family
from probserve.engine.operation import BaseResult, Operation, with_gradients
from probserve.fields import Output
from probserve.operators import OPERATORS
from probserve.tensors import Array, Dtype, Shape


@dataclass(frozen=True, eq=False)
class ElementwiseResult(BaseResult):
    result: Array


@dataclass(frozen=True, eq=False)
class ElementwiseGradResult(BaseResult):
    result: Array | None
    gradients: dict[str, Array]


class Elementwise(Family):
    name = "elementwise"
    description = "Arithmetic, comparisons and logic. Operands broadcast by NumPy's rule."
    subject_kind = "operator"
    shape_rule = Family.shape_rule.replace("leading", "trailing")

    def operations(self) -> Iterator[Operation]:
        for name, operator in OPERATORS.items():
            forward = Operation(
                family=self,
                subject=name,
                summary=operator.summary,
                formulas=(operator.formula,),
                inputs=operator.formula.inputs,
                outputs=(Output("result", f"{operator.summary}."),),
                result_type=ElementwiseResult,
                dtypes=operator.dtypes,
            )
            yield from (forward, with_gradients(forward, ElementwiseGradResult))

    def padded(self, shape: Shape, rank: int) -> Shape:
        return ((1,) * rank + shape)[len(shape) :]

    def default_dtype(self, promoted: Dtype) -> Dtype:
        return promoted
