"""The /v1/csv routes: a table in, and a table out."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from urllib.parse import parse_qsl

from starlette.routing import Route

from probserve.engine.operation import Operation
from probserve.engine.plan import Job, Result
from probserve.errors import InvalidInput, Unreadable, clipped
from probserve.families import COMPARE, FAMILIES, OPERATIONS, find_table_operation
from probserve.formats.csv.writing import csv_of
from probserve.server.exchange import Exchange, Head, NeedsMemory
from probserve.server.http.reply import Reply
from probserve.server.pipeline import Pipeline
from probserve.server.routes import csv_memory
from probserve.tables.allowance import Allowance
from probserve.tables.extras import MissingExtra
from probserve.tables.request import FORMULA, TableRequest, read_request
from probserve.tables.sources.csv import CsvTable
from probserve.tables.task import Task, warnings_of

MEDIA_TYPE = "text/csv"
_CHARSET = re.compile(r"""charset="?([\w-]+)""", re.IGNORECASE)


def routes(pipeline: Pipeline) -> list[Route]:
    paths = {each.name: f"/v1/csv/{each.name}/{{subject}}" for each in FAMILIES if each.table_rows}
    paths[COMPARE.name] = path_of(COMPARE)
    return [pipeline.route(path, partial(CsvExchange, name)) for name, path in paths.items()]


def operations() -> list[Operation]:
    """Those that have a CSV route."""
    named = (each for each in OPERATIONS.values() if each.family.table_rows)
    return [*(each for each in named if not each.with_gradients), COMPARE]


def path_of(operation: Operation) -> str:
    return f"/v1/csv/{operation.family.name}/{operation.subject}".rstrip("/")


def header_of(field: str) -> str:
    """The header that carries a field of the JSON reply."""
    return f"probserve-{field.replace('_', '-')}"


class _Reservation(Allowance):
    """What a request has claimed beyond the first estimate. It asks the pipeline for any more."""

    def __init__(self, head: Head) -> None:
        self.limits, self._cancellation = head.limits, head.cancellation
        self._granted, self._claimed = csv_memory.SPARE, 0

    def start(self) -> None:
        self._claimed = 0

    def claim(self, size: int) -> None:
        self._claimed += size
        if (lacking := self._claimed - self._granted) > 0:
            more = max(lacking, self._granted // 2)  # room to spare keeps the tries few
            self._granted += more
            raise NeedsMemory(more)

    def check_time(self) -> None:
        self._cancellation.check()


class CsvExchange(Exchange):
    def __init__(self, family: str, head: Head) -> None:
        self._head = head
        self._request = request_of(find_table_operation(family, head.path.get("subject", "")), head)
        self._reservation = _Reservation(head)
        self._table: CsvTable | None = None  # kept if `decode` has to start again

    def decoding_bytes(self, text: memoryview) -> int:
        return csv_memory.to_read(self._request, text, self._head.limits)

    def decode(self, body: memoryview) -> Job:
        reservation = self._reservation
        reservation.start()
        try:
            task = Task.of(self._request)
            if self._table is None:
                reading = task.reading(
                    progress=lambda _: reservation.check_time(), allowance=reservation
                )
                self._table = CsvTable(bytes(body), reading)
            reservation.claim(csv_memory.for_columns(self._table.cells_a_row, len(body)))
            self._size, self._work = len(body), task.prepare(self._table)
        except MissingExtra as error:
            raise InvalidInput(f"This server takes no formula. {error}", field=FORMULA) from None
        except InvalidInput as error:
            may_have_lost_a_plus = b"+" in self._head.query and "+" not in self._request.formula
            if may_have_lost_a_plus and error.detail.startswith("The formula cannot be used"):
                hint = "In a URL, write + as %2B."
                raise InvalidInput(f"{error.detail} {hint}", field=FORMULA) from None
            raise
        return self._work.job

    def encoding_bytes(self, job: Job) -> int:
        return csv_memory.to_write(self._size, self._work)

    def encode(self, job: Job, result: Result) -> Reply:
        table, parts = self._work.inputs.table.as_arrow(self._work.answer(result), for_csv=True), []
        for part in csv_of([table]):
            self._reservation.check_time()
            parts.append(part)
        return Reply(
            parts,
            media_type=f"{MEDIA_TYPE}; charset=utf-8",
            headers={header_of(name): str(value) for name, value in result.fields.items()},
        )

    def warnings(self, result: Result) -> Iterable[str]:
        return warnings_of(self._work, result)


def request_of(operation: Operation, head: Head) -> TableRequest:
    request = read_request(operation, _query_words(head.query))
    return replace(request, charset=_charset(head.headers))


def _query_words(query: bytes) -> dict[str, str]:
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeError:
        raise Unreadable("The query string must be percent-encoded UTF-8.") from None
    words: dict[str, str] = {}
    for name, word in pairs:
        if words.setdefault(name, word) != word:
            raise InvalidInput(
                f"The query gives '{clipped(name)}' twice. Write a list with commas.",
                field=clipped(name),
            )
    return words


def _charset(headers: Mapping[str, str]) -> str | None:
    content_type = headers.get("content-type", "")
    if content_type.lower().startswith("multipart/"):
        raise Unreadable("Send the table as the body, not as a form: curl --data-binary @data.csv")
    match = _CHARSET.search(content_type)
    return match[1] if match else None
