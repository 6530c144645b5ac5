"""What is asked of a table, from the words of a query string, a command line or a call."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from probserve.engine.family import Family
from probserve.engine.operation import Operation
from probserve.engine.options import Options, check_names, read_options, unsupported_choice
from probserve.errors import InvalidInput
from probserve.families import OPERATIONS
from probserve.fields import Option, Role
from probserve.formats.csv.numbers import MARK_NAMES, POINT, respelled

DECIMAL = Option(
    "decimal",
    "The table's decimal mark. Needed only if no cell shows which it is.",
    "choice",
    tuple(MARK_NAMES.values()),
)
HEADER = Option(
    "header",
    "Whether a row names the columns. If not, they are #1, #2 and so on. Default: true.",
    default=True,
)
NORMALIZE = Option(
    "normalize",
    "Whether to divide each row of the sample by its sum, as percentages need. Default: false.",
    default=False,
)
Words = str | Sequence[str]  # a string may be a list with commas

_MARKS = {name: mark for mark, name in MARK_NAMES.items()}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def is_by_group(operation: Operation) -> bool:
    """Whether its table of results has a row for each group, and not for each observation."""
    return operation.family.table_rows != "observations"


def has_a_route(family: Family) -> bool:
    """A regression's table has none, for its formula is code."""
    return family.table_rows in ("observations", "groups")


def options_of(operation: Operation) -> dict[str, Option]:
    """Those that apply to a table: not `num_groups`, `keep`, or one that asks for a matrix."""
    matrices = {output.on_request for output in operation.outputs if output.unknowns_axes > 1}
    own = DECIMAL, HEADER, *[NORMALIZE] * operation.has_components
    options = (each for each in (*operation.options.values(), *own) if each.name not in matrices)
    return {option.name: option for option in options if option.kind in ("flag", "choice")}


def inputs_of(operation: Operation) -> list[str]:
    return [name for name, entry in operation.tensors.items() if entry.role is not Role.COTANGENT]


@dataclass(frozen=True)
class TableRequest:
    operation: Operation
    inputs: Mapping[str, Words]  # names of columns, or numbers; empty turns an optional input off
    options: Options
    mark: str | None
    has_header: bool
    normalize: bool

    def __reduce__(self) -> tuple[object, ...]:
        """For a Dask worker, which has its own operations."""
        operation, *others = vars(self).values()
        return _restored, (operation.name, *others)

    def names_in_the_header(self) -> Iterator[str]:
        """Those by which the header is known from a title."""
        for name in inputs_of(self.operation):
            words = self.inputs.get(name) or (name if name in self.operation.required else "")
            parts = words.split(",") if isinstance(words, str) else words
            if names := [part for part in parts if part and number_in(part) is None]:
                yield from [*names, words] if isinstance(words, str) else names


def read_request(operation: Operation, words: Mapping[str, Words]) -> TableRequest:
    known = options_of(operation)
    check_names(operation, words, [*inputs_of(operation), *known])
    given = {
        name: _option(operation, known[name], words[name]) for name in known if words.get(name)
    }
    mark = _MARKS.get(str(given.pop(DECIMAL.name, None)))
    has_header, normalize = (bool(given.pop(o.name, o.default)) for o in (HEADER, NORMALIZE))
    options = read_options(operation, given)
    options["dtype"] = options["dtype"] or "float64"
    inputs = {
        name: word.strip() if isinstance(word, str) else word
        for name, word in words.items()
        if name not in known
    }
    return TableRequest(operation, inputs, options, mark, has_header, normalize)


def number_in(word: str) -> float | None:
    # An unescaped + reaches us as a space, as in 1e+6.
    spelling = respelled(word.strip().replace(" ", "+"), POINT)
    is_number = spelling is not None and (spelling != "NaN" or word.strip() == "NaN")
    return float(str(spelling)) if is_number else None


def _restored(operation: str, *others: Any) -> TableRequest:
    return TableRequest(OPERATIONS[operation], *others)


def _option(operation: Operation, option: Option, given: Words) -> str | bool:
    word = str(given).strip().lower()
    if option.choices:
        if word not in option.choices:
            raise unsupported_choice(operation, option)
        return word
    if word not in _BOOLEANS:
        raise InvalidInput(f"{option.name} must be true or false.", field=option.name)
    return _BOOLEANS[word]


def describe_input(operation: Operation, name: str) -> str:
    entry, by_group = operation.tensors[name], is_by_group(operation)
    several = "a vector's components" + " or more observations" * by_group
    labels = "with a row of results for each" if by_group else "which come back as they are"
    meanings = {
        "sample": f"The observations. Several, with commas between, are {several}.",
        "design": "A column for each coefficient, with commas between; 1 is an intercept.",
        "groups": f"Columns of labels, with commas between, {labels}.",
    }
    return meanings.get(name, entry.meaning)
