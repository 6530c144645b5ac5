"""Which column or number each input stands for. None is used on a guess."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from probserve.errors import InvalidInput, clipped
from probserve.fields import (
    AVERAGE_OF,
    EXPOSURE,
    GROUPS,
    OFFSET,
    PARTLY_SEEN,
    PER_UNIT,
    WEIGHTS,
    Role,
)
from probserve.tables.inputs.origin import Origin, origin_of
from probserve.tables.request import (
    Number,
    TableRequest,
    Words,
    inputs_of,
    is_by_group,
    number_in,
    parameters_of,
    unquoted,
)
from probserve.tables.sources.table import Table

# A column of such a name changes every result if it is meant, and also if it is not.
_NEVER_ASSUMED = (WEIGHTS.name, *PER_UNIT, AVERAGE_OF.name, *PARTLY_SEEN)


@dataclass(frozen=True)
class Column:
    place: int


class Naming:
    """`supplied` are the inputs that a formula or a table of fits gives."""

    def __init__(
        self, request: TableRequest, table: Table, supplied: Collection[str], origin: Origin | None
    ) -> None:
        self.request, self.table, self._operation = request, table, request.operation
        labels = self._parts(GROUPS.name, request.inputs.get(GROUPS.name) or ())
        self.groups = list(dict.fromkeys(self._column(w, GROUPS.name).place for w in labels))
        self.sources: dict[str, Sequence[Column | float]] = {}
        required = (name for name in self._operation.required if name not in supplied)
        words = {name: name for name in required} | {n: w for n, w in request.inputs.items() if w}
        sample = self._operation.sample
        for name in sorted(words.keys() - {GROUPS.name}, key=inputs_of(self._operation).index):
            if name != sample:
                self.sources[name] = [self._part(name, w) for w in self._parts(name, words[name])]
        if sample in words:
            self.sources = {sample: self._sample(words[sample], bool(supplied)), **self.sources}
        self._answered = {*request.inputs, *words, *supplied}
        # An offset may hold the exposure already.
        self._has_offset = (
            OFFSET.name in (*words, *supplied) and self._operation.per == EXPOSURE.name
        )
        for each in (origin or Origin(), self._own_origin()):
            self._take_exposure_from(each)

    @property
    def fields(self) -> dict[int, str]:
        """For each column of numbers, the first input that takes it."""
        parts = ((name, part) for name in reversed(self.sources) for part in self.sources[name])
        return {part.place: name for name, part in parts if isinstance(part, Column)}

    def places(self) -> set[int]:
        return {*self.groups, *self.fields}

    def word_for(self, name: str, header: Sequence[str] = ()) -> str | None:
        """One that stands for the same columns or numbers in another call, or under new names."""
        parts = self.sources.get(name, ())
        return ",".join(_word(part, header or self.table.header) for part in parts) or None

    def unnamed(self, in_use: Collection[int]) -> Iterator[str]:
        """Refuses, or warns of, each column with no role that bears the name of an input."""
        operation = self._operation
        for name in (each for each in inputs_of(operation) if each not in self._answered):
            if not (idle := [place for place in self.table.alike(name) if place not in in_use]):
                continue
            column = clipped(self.table.header[idle[0]].strip())
            if name in _NEVER_ASSUMED:
                raise InvalidInput(
                    f"The table has a column '{column}', which may or may not be meant as {name}. "
                    f'Say {name}="{column}" to use it, or {name}="" to do without.',
                    field=name,
                )
            if is_by_group(operation):
                use = "hold it fixed" if name in parameters_of(operation) else "use it"
                yield (
                    f"The column '{column}' was not used. "
                    f'Say {name}="{column}" to {use}, or {name}="" to do without.'
                )

    def _own_origin(self) -> Origin:
        """That of the table itself, if it is one of fits and gives their parameters."""
        for name in parameters_of(self._operation):
            if any(isinstance(part, Column) for part in self.sources.get(name, ())):
                subject = self._operation.subject
                return origin_of(self.table, subject, name) if subject else Origin()
        return Origin()

    def _take_exposure_from(self, origin: Origin) -> None:
        name = origin.per or self._operation.per
        if not name or name in self.sources:
            return
        if len(origin.places) > 1 and not origin.exposures:  # Dask's outline of a table has no rows
            self._answered.add(name)
        if not any(origin.exposures):
            return
        parts = self._parts(name, origin.exposures[0] or name)
        are_columns = all(number_in(w) is None and self.table.alike(unquoted(w)) for w in parts)
        is_open = name not in self._answered and not self._has_offset
        if not (is_open and are_columns and len(origin.exposures) == 1):
            had = "an exposure" if name == EXPOSURE.name else name
            listed = clipped("' or '".join(filter(None, origin.exposures)))
            raise InvalidInput(
                f"The fit had {had}, '{listed}', so its mean is for one unit of that. Give "
                f"{name} a column or a number; {name}=1 asks for one unit.",
                field=name,
            )
        self.sources[name] = [self._column(word, name) for word in parts]
        self._answered.add(name)

    def _parts(self, name: str, words: Words) -> Sequence[str]:
        if isinstance(words, str):
            is_one_name = "," not in words or self.table.alike(unquoted(words))
            words = [words] if is_one_name else words.split(",")
            if not all(map(str.strip, words)):
                raise InvalidInput(f"{name} has nothing beside one of its commas.", field=name)
        if self.request.has_header or name not in (self._operation.sample, GROUPS.name):
            return words
        return [f"#{word.strip()}" if word.strip().isdigit() else word for word in words]

    def _sample(self, words: Words, has_supplies: bool) -> Sequence[Column | float]:
        operation, name = self._operation, self._operation.sample
        parts = self._parts(name, words)
        # Were a mistaken name such as 2025 taken as a number, it would pass for observations.
        if operation.required == (name,) or (len(parts) > 1 and not operation.has_components):
            return [self._column(word, name) for word in parts]
        # Some input must be a column, and a regression's response is one if it can be.
        others = has_supplies or self.places() - {*self.groups}
        prefers_columns = not others or bool(operation.named(Role.DESIGN))
        return [
            self._column(word, name)
            if prefers_columns and self.table.alike(word)
            else self._part(name, word)
            for word in parts
        ]

    def _part(self, name: str, word: str) -> Column | float:
        number, table = number_in(word), self.table
        if number is None:
            return self._column(word, name)
        # A Python number is a name only where names are numbers, as a pandas frame's may be.
        is_plainly_a_number = isinstance(word, Number) and name != self._operation.sample
        rivals = [
            place
            for place in table.alike(word)
            if not (is_plainly_a_number and isinstance(table.names[place], str))
        ]
        if rivals and self._operation.tensors[name].role is not Role.PER_COEFFICIENT:
            word = clipped(word.strip())
            other = f"{word}.0" if word.isdigit() else f"+{word}"
            raise InvalidInput(
                f"For {name}, {word} could be that number or the column of that name. "
                f"Write {other} for the number, or `{word}` for the column.",
                field=name,
            )
        return number

    def _column(self, word: str, name: str) -> Column:
        return Column(self.table.require(word if self.table.alike(word) else unquoted(word), name))


def _word(part: Column | float, header: Sequence[str]) -> str:
    return word_of(header[part.place]) if isinstance(part, Column) else str(part).removesuffix(".0")


def word_of(column: str) -> str:
    """How a request names the column that has this cell in the header."""
    name = column.strip() or "_"
    return name if number_in(name) is None else f"`{name}`"
