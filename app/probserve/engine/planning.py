"""Making a plan or a job, and saying what it would cost."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from probserve.engine.family import family_of
from probserve.engine.operation import Operation, Options
from probserve.engine.options import check_names, unsupported_choice
from probserve.engine.plan import Job, Plan
from probserve.errors import InvalidInput
from probserve.fields import Role
from probserve.tensors import BFLOAT16, INT64, Array, Dtype, Shape, cast, dtype_name

# How an input counts in NumPy's promotion: by a dtype, or as a Python bool, int or float.
Promoted = Dtype | type
Signature = tuple[tuple[str, Shape, Promoted], ...]

# What NumPy is shown in place of a kind that it would not promote as we do.
_EXAMPLES: dict[Promoted, Any] = {bool: False, int: 0, float: 0.0, BFLOAT16: np.float32}
_SUM_BYTES = 32  # a float64 total, the working copy with its rounding error, and the rounded result
_RANGE_CHECK_BYTES = 12  # the temporaries of a conversion to integers


def make_job(
    operation: Operation,
    arrays: Mapping[str, Array],
    options: Options,
    signature: Signature | None = None,
) -> Job:
    """By default, each array counts in the promotion by its own dtype."""
    signature = signature or tuple((name, each.shape, each.dtype) for name, each in arrays.items())
    count = options.get("num_groups")
    if count is not None or operation.index in arrays:
        check_names(operation, arrays, operation.tensors)
        count = group_count_from(operation, {n: each.shape for n, each in arrays.items()}, count)
        if count is None:
            index = cast(arrays[operation.index], INT64, operation.index)
            count = int(index.max(initial=-1)) + 1
    vectors = arrays.get(operation.sample) if operation.has_components else None
    is_coarse = vectors is not None and (vectors.dtype.char == "e" or vectors.dtype == BFLOAT16)
    return Job(make_plan(operation, signature, tuple(options.values()), count, is_coarse), arrays)


@functools.lru_cache(256)
def make_plan(
    operation: Operation,
    signature: Signature,
    choices: tuple[Any, ...],
    group_count: int | None,
    is_sample_coarse: bool = False,
) -> Plan:
    """`choices` are the values of all the operation's options, from `read_options`."""
    given = {name: shape for name, shape, _ in signature}
    options = dict(zip(operation.options, choices, strict=True))
    check_names(operation, given, operation.tensors)
    for name in operation.required:
        if name not in given:
            needed = ", ".join(operation.required)
            raise InvalidInput(f"{name} is missing. {operation.name} needs: {needed}.", field=name)

    defaulted = frozenset(operation.defaults.keys() - given.keys())
    given |= dict.fromkeys(defaulted, ())
    layout, outputs = family_of(operation).shapes(operation, given, group_count, options)
    dtype = np.dtype(options["dtype"] or promoted_dtype(operation, signature))
    if dtype_name(dtype) not in operation.dtypes:
        refusal = unsupported_choice(operation, operation.options["dtype"])
        raise InvalidInput(f"The inputs promote to {dtype}. {refusal}", field="dtype")
    names = [name for name in operation.tensors if name in given and name not in operation.apart]
    shapes = {name: given[name] for name in sorted(names, key=lambda n: n == operation.weight)}
    return Plan(operation, options, dtype, shapes, layout, outputs, is_sample_coarse, defaulted)


def group_count_from(
    operation: Operation, shapes: Mapping[str, Shape], declared: int | None
) -> int | None:
    """For a request with groups or `declared`. None if it takes the index's values to tell."""
    if operation.index not in shapes:
        raise InvalidInput("num_groups needs groups.", field="num_groups")
    if declared is not None:
        return declared
    lengths = [
        shapes[name][0]
        for name in operation.named(Role.PARAMETER)
        if len(shapes.get(name, ())) > operation.has_components + operation.tensors[name].axes
    ]
    return next((length for length in lengths if length != 1), 1 if lengths else None)


@functools.lru_cache(256)
def promoted_dtype(operation: Operation, signature: Signature) -> Dtype:
    """The dtype that the inputs ask for, which the operation may not have."""
    if len(operation.dtypes) == 1:
        return np.dtype(operation.dtypes[0])
    kinds = (kind for name, _, kind in signature if name in operation.input_names)
    promoted = np.result_type(*(_EXAMPLES.get(kind, kind) for kind in kinds))
    return operation.family.default_dtype(np.dtype(np.uint8) if promoted.kind == "b" else promoted)


def evaluations(plan: Plan) -> int:
    return family_of(plan.operation).evaluations(plan)


def working_bytes(job: Job) -> int:
    """About the most that running it allocates, outputs included."""
    plan, total = job.plan, family_of(job.plan.operation).extra_bytes(job)
    for name, shape in plan.outputs.items():
        size, is_value = math.prod(shape), name == plan.operation.value_name
        is_reduced = size != math.prod(plan.layout.space) and not is_value
        is_sum = is_reduced or plan.layout.summed_to is not None
        total += size * (_SUM_BYTES if is_sum else plan.dtype.itemsize)
    for name, array in job.arrays.items():
        dtype = plan.operation.tensors[name].dtype_in(plan.dtype)
        if array.dtype != dtype:
            passing = _RANGE_CHECK_BYTES * (dtype.kind != "f") + 4 * (array.dtype == BFLOAT16)
            total += array.size * (dtype.itemsize + passing)
    return total
