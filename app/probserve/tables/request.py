"""What is asked of a table, from the words of a query string or a command line."""

from collections.abc import Mapping
from dataclasses import dataclass

from probserve.engine.operation import Operation
from probserve.engine.options import Options, check_names, read_options, unsupported_choice
from probserve.fields import Option, Role
from probserve.formats.csv.numbers import MARK_NAMES

DECIMAL = Option(
    "decimal",
    "The table's decimal mark. Needed only if no cell shows which it is.",
    "choice",
    tuple(MARK_NAMES.values()),
)
_MARKS = {name: mark for mark, name in MARK_NAMES.items()}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def is_by_group(operation: Operation) -> bool:
    """Whether its table of results has a row for each group, and not for each observation."""
    return operation.family.table_rows == "groups"


def options_of(operation: Operation) -> dict[str, Option]:
    """Those that apply to a table: not `num_groups`, `keep`, or one that asks for a matrix."""
    matrices = {output.on_request for output in operation.outputs if output.unknowns_axes > 1}
    options = (each for each in (*operation.options.values(), DECIMAL) if each.name not in matrices)
    return {option.name: option for option in options if option.kind in ("flag", "choice")}


def inputs_of(operation: Operation) -> list[str]:
    return [name for name, entry in operation.tensors.items() if entry.role is not Role.COTANGENT]


@dataclass(frozen=True)
class TableRequest:
    operation: Operation
    inputs: Mapping[str, str]  # names of columns, or numbers; empty turns an optional input off
    options: Options
    mark: str | None


def read_request(operation: Operation, words: Mapping[str, str]) -> TableRequest:
    known = options_of(operation)
    check_names(operation, words, [*inputs_of(operation), *known])
    given = {name: words[name].strip().lower() for name in known if words.get(name)}
    decimal = given.pop(DECIMAL.name, None)
    if decimal not in (None, *_MARKS):
        raise unsupported_choice(operation, DECIMAL)
    options = read_options(
        operation,
        {
            name: word if known[name].choices else _BOOLEANS.get(word, word)
            for name, word in given.items()
        },
    )
    options["dtype"] = options["dtype"] or "float64"
    inputs = {name: words[name].strip() for name in inputs_of(operation) if name in words}
    return TableRequest(operation, inputs, options, _MARKS.get(decimal or ""))


def describe_input(operation: Operation, name: str) -> str:
    entry, by_group = operation.tensors[name], is_by_group(operation)
    several = "a vector's components" + " or more observations" * by_group
    labels = "with a row of results for each" if by_group else "which come back as they are"
    meanings = {
        Role.SAMPLE: f"The observations. Several, with commas between, are {several}.",
        Role.INDEX: f"A column of labels, {labels}.",
    }
    return meanings.get(entry.role, entry.meaning)
