"""From a plan to the call that a backend runs, and from its outputs back to names."""

from collections.abc import Mapping

import numpy as np

from probserve.backends.protocol import EXPOSED, Call, Groups, Outputs
from probserve.catalog.distributions import simplex_tolerance
from probserve.catalog.operations import EXPOSURE, GRAD_OUTPUT, GROUPS, WEIGHTS
from probserve.engine.plan import Plan
from probserve.tensors import Array, dtype_name


def input_names(plan: Plan) -> tuple[str, ...]:
    """Of the call's inputs, in their order."""
    names = plan.operation.input_names
    return (*names, EXPOSURE.name) if EXPOSURE.name in plan.arrays else names


def weight_name(plan: Plan) -> str:
    return GRAD_OUTPUT.name if plan.operation.with_gradients else WEIGHTS.name


def make_call(plan: Plan, lined_up: Mapping[str, Array]) -> Call:
    operation, options, layout = plan.operation, plan.options, plan.layout
    names = input_names(plan)
    weight = lined_up.get(weight_name(plan))
    if weight is None and (operation.with_gradients or operation.sums_observations):
        weight = np.array(1, plan.dtype, ndmin=len(layout.space))
    groups = None
    if layout.group_count is not None:
        is_grouped = [name in layout.grouped for name in names]
        groups = Groups(lined_up[GROUPS.name], layout.group_count, is_grouped)
    summed_to = None
    if operation.sums_observations:
        summed_to = layout.shape + (1,) * (len(layout.space) - len(layout.shape))

    return Call(
        kernel=EXPOSED + operation.kernel if EXPOSURE.name in names else operation.kernel,
        dtype=plan.dtype,
        shape=layout.space,
        has_components=operation.has_components,
        inputs=[lined_up[name] for name in names],
        weight=weight,
        wants_value=operation.value_name in plan.outputs,
        wants_gradient=[f"grad_{name}" in plan.outputs for name in names],
        is_log=options.is_log or operation.sums_observations,
        check_support=options.check_support,
        simplex_tolerance=simplex_tolerance(dtype_name(plan.dtype)),
        has_counts=operation.distribution is not None and operation.distribution.is_discrete,
        groups=groups,
        summed_to=summed_to,
        kept=plan.kept,
    )


def empty_outputs(call: Call) -> Outputs:
    """For a call with nothing to evaluate, whose sums have no terms."""
    value = np.zeros(call.value_shape, call.output_dtype) if call.wants_value else None
    gradients = [
        np.zeros(array.shape, call.output_dtype) if is_wanted else None
        for array, is_wanted in zip(call.inputs, call.wants_gradient, strict=True)
    ]
    return Outputs(value, gradients, 0)


def named_outputs(plan: Plan, outputs: Outputs) -> dict[str, Array]:
    computed = [array for array in (outputs.value, *outputs.gradients) if array is not None]
    return {
        name: array.reshape(shape)
        for (name, shape), array in zip(plan.outputs.items(), computed, strict=True)
    }
