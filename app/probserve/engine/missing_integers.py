"""Integer arithmetic on operands with missing elements, which an integer dtype cannot hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from probserve.engine.foreign_arrays import with_nans
from probserve.engine.operation import Operation
from probserve.tensors import Array, widened

_STAND_IN = 1  # in every operator's domain


@dataclass(frozen=True)
class MissingIntegers:
    """The operator runs on integers, and a missing element then gets the result of a NaN."""

    operation: Operation
    operands: Mapping[str, Array]  # at least one is a masked array

    def stand_ins(self) -> dict[str, Array]:
        """Plain arrays to use in place of the masked ones."""
        masked = {name: a for name, a in self.operands.items() if np.ma.isMaskedArray(a)}
        return {name: np.ma.filled(array, _STAND_IN) for name, array in masked.items()}

    @np.errstate(all="ignore")
    def restore(self, tensors: dict[str, Array], fields: dict[str, Any]) -> None:
        """Turns the integer result into the float64 one."""
        name, (on_numpy, _) = self.operation.value_name, self.operation.formulas[0].textbook
        lhs, rhs = (
            widened(with_nans(self.operands[each])).astype(float)
            for each in self.operation.input_names
        )
        is_missing = np.isnan(lhs) | np.isnan(rhs)
        tensors[name] = np.where(is_missing, on_numpy(lhs, rhs), tensors[name].astype(float))
        fields["dtype"] = "float64"
