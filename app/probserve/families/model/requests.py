"""The operation that one model's text makes: an input for each of its names, and its outputs."""

import ast
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from probserve.engine.family import Keys, Names
from probserve.engine.operation import Operation
from probserve.errors import InvalidInput, clipped, nearest_in_any_case
from probserve.families.model.syntax import MODEL, Source, mistake, parse
from probserve.fields import ANY_NAME, GROUPS, Collection, Input, Option, Output, Role
from probserve.settings import Limits

TEXT = Option(
    MODEL,
    "The model's text: declarations of parameters, assignments and ~ statements.",
    "text",
    example="parameter a\nparameter b\ncount ~ poisson(exp(a + b * dose))",
)
OUTPUTS = Option("outputs", "Names that the model assigns, to return.", "list", default=())
DATA = Collection(
    "data",
    "By name: each scalar, vector or matrix that the model uses and does not define.",
    {"count": (1, 3, 4, 9), "dose": (0, 1, 2, 3)},
)
PARAMETERS = Collection(
    "parameters",
    "By name: where to evaluate the model, or for a fit, any starts.",
    {"a": (0.25,), "b": (0.5,)},
)
_FIELDS = frozenset(
    {MODEL, OUTPUTS.name, "keep", "groups", "num_groups", "dtype", "device"}
    | {"include_hessian", "include_covariance", "include_reason"}
)
_PREFIX = "data."


def key_of(name: str) -> str:
    """What a flat list of inputs calls a model's name, which may also be that of a field."""
    return _PREFIX + name if name in _FIELDS or name.startswith(_PREFIX) else name


def levels_key(name: str) -> str:
    """A table gives data of this name, as long as that column has labels."""
    return f"levels({name})"


def refuse_if_too_large(text: str, limits: Limits) -> None:
    size = len(text.encode(errors="replace"))
    limits.check("max_model_text", size, "The length of the model", MODEL)
    source = parse(text)
    limits.check("max_model_operations", source.operations, "The number of operations", MODEL)
    limits.check("max_model_nesting", source.nesting, "The model's nesting", MODEL)


@functools.lru_cache(64)
def particular(
    general: Operation, text: str, outputs: Sequence[str], names: Names, needs_parameters: bool
) -> tuple[Operation, Keys]:
    source = parse(text)
    keys = dict(_keys(source, names))
    given = set(keys.values())
    for name, line in source.data.items():
        if key_of(name) not in given:
            known = [*(n for _, some in names for n in some), *source.parameters, *source.assigned]
            advice = (
                _nearest(name, known) or f"Send it in data, or declare `parameter {clipped(name)}`."
            )
            raise mistake(
                line, f"{clipped(name)} is not defined, and is not in data. {advice}", DATA.name
            )
    for name, declared in source.parameters.items():
        if needs_parameters and key_of(name) not in given:
            raise mistake(
                declared.line, f"parameters has no value for {clipped(name)}.", PARAMETERS.name
            )
    for name in outputs:
        if name not in source.assigned:
            advice = _nearest(name, source.assigned) or "Give it a line, as in `mean = exp(a)`."
            raise InvalidInput(
                f"The model assigns no '{clipped(name)}'. {advice}", field=OUTPUTS.name
            )

    levels = given.intersection(map(levels_key, source.data))
    inputs = [Input(key_of(name), Role.DATA, "", ()) for name in (*source.data, *sorted(levels))]
    inputs += [
        Input(key_of(name), Role.PARAMETER, "", (), axes=isinstance(declared.length, ast.expr))
        for name, declared in source.parameters.items()
    ]
    results = tuple(_outputs(general, source, outputs))
    optional = tuple(map(key_of, source.parameters))
    return replace(general, inputs=tuple(inputs), outputs=results, optional=optional), keys


def _keys(source: Source, names: Names) -> Iterator[tuple[tuple[str, str], str]]:
    """Data that the model does not use has none, so a whole frame may be given."""
    used = {*source.data, *map(levels_key, source.data)}
    for collection, members in names:
        for name in members:
            if not collection:  # a flat list, which may have the prefix already
                is_own = name != GROUPS.name and (name in used or name in source.parameters)
                yield (collection, name), key_of(name) if is_own else name
            elif name in (used if collection == DATA.name else source.parameters):
                yield (collection, name), key_of(name)
            elif collection != DATA.name:
                advice = _nearest(name, source.parameters)
                complaint = f"The model declares no parameter '{clipped(name)}'. {advice}"
                raise InvalidInput(complaint.strip(), field=collection)
            elif line := source.line_of(name):
                complaint = f"{clipped(name)} is defined here, and is in data too. Rename one."
                raise mistake(line, complaint, collection)


def _nearest(name: str, known: Iterable[str]) -> str:
    return f"The nearest is '{similar}'." if (similar := nearest_in_any_case(name, known)) else ""


def _outputs(general: Operation, source: Source, wanted: Sequence[str]) -> Iterator[Output]:
    """/v2 and the clients have them in one flat list, so their names there must differ."""
    taken = {each.name for each in general.outputs}
    for output in general.outputs:
        if output.key != ANY_NAME:
            yield output
            continue
        for name in wanted if str(output.within).startswith("output") else source.parameters:
            if (own := replace(output, key=name)).name in taken:
                complaint = f"The reply would have two results '{clipped(own.name)}'"
                raise mistake(source.line_of(name) or 1, f"{complaint}. Rename {clipped(name)}.")
            taken.add(own.name)
            yield own
