"""What is asked of a table, from the words of a query string, a command line or a call."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from probserve.engine.operation import Operation, Options
from probserve.engine.options import check_names, read_options, unsupported_choice
from probserve.errors import InvalidInput
from probserve.families import TABLE_OPERATIONS
from probserve.families.best import CHOICE
from probserve.fields import GROUPS, NUM_GROUPS, Option, Role
from probserve.formats.csv.numbers import MARK_NAMES, POINT, respelled
from probserve.tables.sources.table import Reading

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
KEEP_NA = Option(
    "keep_na",
    "Whether NA in a CSV file's factor is a level, and not missing. Default: false.",
    default=False,
)
FORMULA = "formula"
FORMULA_MEANING = "Such as visits ~ age + C(plan), in place of sample and design."
Words = str | Sequence[str]  # a string may be a list with commas

MARKS = {name: mark for mark, name in MARK_NAMES.items()}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


class Number(str):
    """The spelling of what a caller gave as a number, and not as text."""


def is_by_group(operation: Operation) -> bool:
    """Whether its table of results has rows for each group, and not for each of the table's."""
    return operation.family.table_rows in ("groups", "terms", "candidates")


def takes_a_formula(operation: Operation) -> bool:
    return bool(operation.named(Role.DESIGN))


def parameters_of(operation: Operation) -> list[str]:
    """A draw's exposure or trials line up like one, but are none."""
    return [name for name in operation.named(Role.PARAMETER) if name in operation.input_names]


def options_of(operation: Operation) -> dict[str, Option]:
    """Those that apply to a table: not `num_groups`, `keep`, or one that asks for a matrix."""
    matrices = {output.on_request for output in operation.outputs if output.unknowns_axes > 1}
    left_out = {*matrices, NUM_GROUPS.name, "keep", "wrt"}
    own = [DECIMAL, HEADER]
    own += [NORMALIZE] * bool(operation.has_components and operation.sample)
    own += [KEEP_NA] * takes_a_formula(operation)
    options = (each for each in (*operation.options.values(), *own) if each.name not in left_out)
    return {option.name: option for option in options}


def inputs_of(operation: Operation) -> list[str]:
    """Any table may have labels, by which to look its parameters up."""
    others = (Role.COTANGENT, Role.NEW_DESIGN)
    names = [name for name, entry in operation.tensors.items() if entry.role not in others]
    return [name for name in dict.fromkeys([*names, GROUPS.name]) if name != CHOICE.name]


@dataclass(frozen=True)
class TableRequest:
    operation_name: str  # for a Dask worker, which has its own operations
    inputs: Mapping[str, Words]  # names of columns, or numbers; empty says that there is none
    options: Options
    formula: str
    mark: str | None
    has_header: bool
    normalize: bool
    keeps_na: bool
    charset: str | None = None
    are_counts: bool | None = None  # all of the table's samples, if this is for a partition of it

    @property
    def operation(self) -> Operation:
        return TABLE_OPERATIONS[self.operation_name]

    def reading(self, in_a_formula: Iterable[str], **others: Any) -> Reading:
        """The header is known from a title by the names that are asked for."""
        names = frozenset({*self._named_columns(), *in_a_formula}) if self.has_header else None
        return Reading(names, self.mark, self.charset, self.keeps_na, **others)

    def _named_columns(self) -> Iterator[str]:
        for name in inputs_of(self.operation):
            words = self.inputs.get(name) or (name if name in self.operation.required else "")
            parts = words.split(",") if isinstance(words, str) else words
            if names := [unquoted(part) for part in parts if part and number_in(part) is None]:
                yield from [*names, words] if isinstance(words, str) else names


def read_request(operation: Operation, words: Mapping[str, Words]) -> TableRequest:
    known, inputs = options_of(operation), inputs_of(operation)
    check_names(operation, words, [*inputs, *[FORMULA] * takes_a_formula(operation), *known])
    given = options_in(operation, known.values(), words)
    mark = MARKS.get(str(given.pop(DECIMAL.name, None)))
    header, normalize, keep_na = (
        bool(given.pop(each.name, each.default)) for each in (HEADER, NORMALIZE, KEEP_NA)
    )
    options = read_options(operation, given)
    options["dtype"] = options["dtype"] or "float64"
    named = {name: _stripped(words[name]) for name in inputs if name in words}
    formula = str(words.get(FORMULA, ""))
    return TableRequest(operation.name, named, options, formula, mark, header, normalize, keep_na)


def options_in(
    operation: Operation, known: Iterable[Option], words: Mapping[str, Words]
) -> dict[str, Any]:
    return {e.name: _option(operation, e, words[e.name]) for e in known if words.get(e.name)}


def _stripped(words: Words) -> Words:
    """A URL, or the shell of Windows, leaves the quotes of weights="" in place."""
    if type(words) is not str:
        return words
    return "" if words.strip() in ('""', "''") else words.strip()


def unquoted(word: str) -> str:
    """Backticks make a name of a word such as 2024."""
    text = word.strip()
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] == "`" else word


def number_in(word: str) -> float | None:
    # An unescaped + reaches us as a space, as in 1e+6.
    spelling = respelled(word.strip().replace(" ", "+"), POINT)
    is_number = spelling is not None and (spelling != "NaN" or word.strip() == "NaN")
    return float(str(spelling)) if is_number else None


def _option(operation: Operation, option: Option, given: Words) -> str | float | list[str]:
    if option.kind == "list":
        words = given.split(",") if isinstance(given, str) else given
        return [word.strip().lower() for word in words]
    word = str(given).strip().lower()
    if option.choices:
        if word not in option.choices:
            raise unsupported_choice(operation, option)
        return word
    if option.kind == "count":  # what is no count is refused with the other options
        return int(word.partition(".")[0]) if re.fullmatch(r"\d{1,16}(\.0*)?", word) else word
    if option.kind == "fraction":
        return number_in(word) or word
    if word not in _BOOLEANS:
        raise InvalidInput(f"{option.name} must be true or false.", field=option.name)
    return _BOOLEANS[word]


def describe_input(operation: Operation, name: str) -> str:
    by_group = is_by_group(operation)
    several = "a vector's components" + " or more observations" * by_group
    labels = "with a row of results for each" if by_group else "which come back as they are"
    meanings = {
        "sample": f"The observations. Several, with commas between, are {several}.",
        "design": "A column for each coefficient, with commas between; 1 is an intercept.",
        "groups": f"Columns of labels, with commas between, {labels}.",
    }
    return meanings.get(name) or operation.tensors[name].meaning
