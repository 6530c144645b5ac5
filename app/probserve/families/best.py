"""The distribution `best`, which may be another in each row. Only tables offer it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from probserve.backends.protocol import Cancellation, Compute
from probserve.distributions.common.distribution import parameter
from probserve.engine.family import Family
from probserve.engine.operation import Operation
from probserve.engine.plan import Job, Plan, Result
from probserve.engine.shapes import InputShapes, Layout
from probserve.errors import InvalidInput
from probserve.families.compare import ALL_PARAMETERS, ALL_PER, CANDIDATES, can_take, plan_for
from probserve.families.draw import fresh_seed
from probserve.fields import ANY_NUMBER, EXPOSURE

BEST = "best"
CHOICE = parameter("distribution", "Its place among the candidates.", ANY_NUMBER, 0)


class Best(Family):
    """Runs a family for each distribution, on all the rows, so that a draw keeps its position."""

    def __init__(self, family: Family) -> None:
        self._family, self.name = family, family.name
        self.table_rows, self.over_partitions = family.table_rows, family.over_partitions
        self._named = {
            each.subject: each for each in family.operations() if not each.with_gradients
        }

    def operations(self) -> Iterator[Operation]:
        like = self._named["poisson"]
        role, others = like.tensors[like.per].role, like.extra_inputs[:-1]
        yield replace(
            like,
            family=self,
            subject=BEST,
            inputs=(*like.inputs[:-1], CHOICE, *ALL_PARAMETERS.values()),
            extra_inputs=(*others, *(replace(each, role=role) for each in ALL_PER)),
            foreign_names={},
        )

    def layout(self, inputs: InputShapes) -> Layout:
        return self._family.layout(inputs)

    def evaluations(self, plan: Plan) -> int:
        return super().evaluations(plan) * len(CANDIDATES)

    def extra_bytes(self, job: Job) -> int:
        """One distribution's own copies of the inputs, and its results."""
        elements: int = 6 * job.arrays[CHOICE.name].size + 2 * math.prod(job.plan.layout.space)
        return elements * job.plan.dtype.itemsize

    def run(self, job: Job, compute: Compute, cancellation: Cancellation) -> Result:
        plan, choices, name = job.plan, job.arrays[CHOICE.name], job.plan.operation.value_name
        if plan.options.get("seed", 0) is None:
            plan = replace(plan, options=plan.options | {"seed": fresh_seed()})
        values = np.full(plan.outputs[name], np.nan, plan.dtype)
        fields: dict[str, Any] = dict.fromkeys(plan.operation.totals, 0)
        fields |= {"dtype": plan.dtype.name, "device": "cpu"}
        for place in np.unique(choices[~np.isnan(choices)]).astype(int):
            distribution, is_own = CANDIDATES[place], choices == place
            if not can_take(distribution, plan):
                complaint = f"is {distribution.name}, which takes no exposure"
                raise InvalidInput(f"The best distribution {complaint}.", field=EXPOSURE.name)
            operation = self._named[distribution.name]
            given = job.arrays.keys() & operation.tensors
            arrays = {n: np.where(is_own, job.arrays[n], np.nan) for n in given}
            own = plan_for(operation, replace(plan, shapes=dict.fromkeys(given, is_own.shape)))
            found = self._family.run(replace(job, plan=own, arrays=arrays), compute, cancellation)
            values[is_own] = found.tensors[name][is_own]
            outside = {n: fields[n] + found.fields[n] for n in {"outside_support"} & fields.keys()}
            fields = found.fields | outside
        return Result({name: values}, fields)
