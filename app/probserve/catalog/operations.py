"""Every operation, made from the distributions and operators."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from probserve.catalog.distributions import DISTRIBUTIONS, Distribution
from probserve.catalog.inputs import FLOAT_DTYPES, NONNEGATIVE, POSITIVE, Input, Option, Output
from probserve.catalog.operation import Family, Operation
from probserve.catalog.operators import OPERATORS, Operator
from probserve.errors import unknown_name

__all__ = [
    "EXPOSURE",
    "GRAD_OUTPUT",
    "GROUPS",
    "OPERATIONS",
    "WEIGHTS",
    "Family",
    "Operation",
    "find_model",
    "find_operation",
]

_LIKE_THE_SAMPLE = "A scalar, or of the sample's rank."
GRAD_OUTPUT = Input(
    "grad_output",
    "The weight of each result in the gradients. It may not enlarge the result. Default: ones.",
    (1,),
)
WEIGHTS = Input(
    "weights", f"How often each observation counts. {_LIKE_THE_SAMPLE}", (1,), NONNEGATIVE
)
EXPOSURE = Input("exposure", f"Multiplies the mean. {_LIKE_THE_SAMPLE}", (1,), POSITIVE)
GROUPS = Input(
    "groups",
    "For a flat sample, the index of each observation's parameter set.",
    (0, 1, 0),
    is_index=True,
)
_NUM_GROUPS = Option(
    "num_groups",
    "How many groups there are. Default: the parameters' length, else the largest index plus 1.",
    "count",
)
_STATUS = "0: converged. 1: on the domain's boundary. 2: no estimate exists. 3: not converged."


def _gradients(inputs: Iterable[Input]) -> Iterator[Output]:
    for entry in inputs:
        yield Output(entry.name, f"In the shape of {entry.name}.", "gradients", "grad_")


def _with_gradients(forward: Operation) -> Operation:
    return replace(
        forward,
        summary=f"{forward.summary}, with gradients",
        outputs=(*forward.outputs, *_gradients(forward.inputs)),
        extra_inputs=(GRAD_OUTPUT, *forward.extra_inputs),
        own_options=(
            *forward.own_options,
            Option("wrt", "Which gradients. Default: all.", "list", forward.input_names),
            Option("include_value", f"Whether to return the {forward.value_name}. Default: true."),
        ),
        dtypes=FLOAT_DTYPES,
        with_gradients=True,
    )


def _observations(distribution: Distribution) -> Input:
    meaning = distribution.sample.meaning.replace("Where to evaluate", "The observations")
    sample = replace(distribution.sample, meaning=meaning)
    if distribution.has_components:
        return replace(
            sample, example=(0.2, 0.3, 0.5, 0.1, 0.5, 0.4, 0.4, 0.2, 0.4), example_rows=3
        )
    return sample


def _of_distribution(distribution: Distribution) -> Iterator[Operation]:
    subject = f"the {distribution.name.replace('_', ' ')} distribution"
    parameters = distribution.parameters
    density = Operation(
        family="pdf",
        subject=distribution.name,
        kernel=distribution.name,
        summary=f"Density of {subject}",
        inputs=(distribution.sample, *parameters),
        outputs=(Output("density", "The density, or with is_log its logarithm."),),
        extra_inputs=(GROUPS, EXPOSURE) if distribution.takes_exposure else (GROUPS,),
        own_options=(
            Option("is_log", "Whether to return the log density. Default: false."),
            Option("check_support", "If false, the formula is applied anywhere. Default: true."),
            _NUM_GROUPS,
        ),
        totals=("outside_support",),
        distribution=distribution,
    )
    yield density
    yield _with_gradients(density)

    total = Output("loglik", "The weighted sum of the log densities, over the sample's last axis.")
    likelihood = replace(
        density,
        family="loglik",
        summary=f"Log-likelihood under {subject}, with gradients",
        inputs=(_observations(distribution), *parameters),
        outputs=(total, *_gradients(parameters)),
        extra_inputs=(WEIGHTS, *density.extra_inputs),
        own_options=(_NUM_GROUPS,),
        totals=("outside_support", "missing"),
    )
    yield likelihood

    if distribution.fit_passes:
        yield replace(
            likelihood,
            family="fit",
            summary=f"Maximum-likelihood fit of {subject}. A parameter that is given is held fixed",
            outputs=(
                *(Output(each.name, each.meaning, "parameters") for each in parameters),
                *(
                    Output(each.name, "NaN where there is none.", "standard_errors", "se_")
                    for each in parameters
                ),
                total,
                Output("status", _STATUS, is_integer=True),
            ),
            totals=("missing",),
            devices=("cpu",),
        )


def _of_operator(name: str, operator: Operator) -> Iterator[Operation]:
    forward = Operation(
        family="elementwise",
        subject=name,
        kernel=operator.name,
        summary=operator.summary,
        inputs=(
            Input("lhs", "The left operand.", (1, 2, 7)),
            Input("rhs", "The right operand.", (2,), integer_domain=operator.integer_rhs),
        ),
        outputs=(Output("result", f"{operator.summary}."),),
        dtypes=operator.dtypes,
    )
    yield forward
    yield _with_gradients(forward)


OPERATIONS = {
    operation.name: operation
    for operations in (
        *map(_of_distribution, DISTRIBUTIONS.values()),
        *map(_of_operator, OPERATORS, OPERATORS.values()),
    )
    for operation in operations
}
_BY_SUBJECT = {
    (each.family, each.subject, each.with_gradients): each for each in OPERATIONS.values()
}


def find_operation(family: Family, subject: str, *, with_gradients: bool = False) -> Operation:
    operation = _BY_SUBJECT.get((family, str(subject), with_gradients))
    if operation is None:
        known = (each.subject for each in OPERATIONS.values() if each.family == family)
        raise unknown_name(
            "operator" if family == "elementwise" else "distribution", subject, known
        )
    return operation


def find_model(name: str) -> Operation:
    if name not in OPERATIONS:
        raise unknown_name("model", name, OPERATIONS)
    return OPERATIONS[name]
