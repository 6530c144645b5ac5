"""What is asked of a table, from the words of a query string or a command line."""

from collections.abc import Mapping
from dataclasses import dataclass

from probserve.catalog.inputs import Option
from probserve.catalog.operations import Family, Operation
from probserve.engine.options import Options, check_names, read_options, unsupported_choice
from probserve.formats.csv.numbers import MARK_NAMES

FAMILIES: tuple[Family, ...] = ("pdf", "loglik", "fit")
DECIMAL = Option(
    "decimal",
    "The table's decimal mark. Needed only if no cell shows which it is.",
    "choice",
    tuple(MARK_NAMES.values()),
)
_MARKS = {name: mark for mark, name in MARK_NAMES.items()}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def options_of(operation: Operation) -> dict[str, Option]:
    """A table gives its own number of groups, and is not kept."""
    options = (*operation.options.values(), DECIMAL)
    return {option.name: option for option in options if option.kind in ("flag", "choice")}


@dataclass(frozen=True)
class TableRequest:
    operation: Operation
    inputs: Mapping[str, str]  # names of columns, or numbers; empty turns an optional input off
    options: Options
    mark: str | None


def read_request(operation: Operation, words: Mapping[str, str]) -> TableRequest:
    known = options_of(operation)
    check_names(operation, words, [*operation.tensors, *known])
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
    options.dtype = options.dtype or "float64"
    inputs = {name: words[name].strip() for name in operation.tensors if name in words}
    return TableRequest(operation, inputs, options, _MARKS.get(decimal or ""))


def describe_input(operation: Operation, name: str) -> str:
    several = "Several, with commas between, are a vector's components"
    if operation.sums_observations:
        several += " or more observations"
    meanings = {
        "sample": f"The observations. {several}.",
        "groups": "A column of labels, with a row of results for each."
        if operation.sums_observations
        else "A column of labels, which come back as they are.",
        "weights": "How often each observation counts.",
        "exposure": "Multiplies the mean.",
    }
    return meanings.get(name, operation.tensors[name].meaning)
