"""The /v1/csv routes: a table in, and a table out."""

import re
from collections.abc import Mapping
from functools import partial
from urllib.parse import parse_qsl

from starlette.routing import Route

from probserve.engine.operation import Operation
from probserve.engine.plan import Job
from probserve.engine.results import Result
from probserve.errors import InvalidInput, Unreadable, clipped
from probserve.families import FAMILIES, OPERATIONS, find_operation
from probserve.server.exchange import Exchange, Head
from probserve.server.http.reply import Reply
from probserve.server.pipeline import Pipeline
from probserve.tables import estimates
from probserve.tables.csv_table import CsvTable
from probserve.tables.request import has_a_route, read_request
from probserve.tables.task import Task, warnings_of

MEDIA_TYPE = "text/csv"
WARNING = "warning"
_CHARSET = re.compile(r"""charset="?([\w-]+)""", re.IGNORECASE)


def routes(pipeline: Pipeline) -> list[Route]:
    return [
        pipeline.route(f"/v1/csv/{family.name}/{{subject}}", partial(CsvExchange, family.name))
        for family in FAMILIES
        if has_a_route(family)
    ]


def operations() -> list[Operation]:
    """Those that have a CSV route."""
    return [
        each for each in OPERATIONS.values() if has_a_route(each.family) and not each.with_gradients
    ]


def path_of(operation: Operation) -> str:
    return f"/v1/csv/{operation.family.name}/{operation.subject}"


def header_of(field: str) -> str:
    """The header that carries a field of the JSON reply."""
    return f"probserve-{field.replace('_', '-')}"


class CsvExchange(Exchange):
    body_limit = "max_text_body"

    def __init__(self, family: str, head: Head) -> None:
        self._head = head
        operation = find_operation(family, head.path["subject"])
        self._request = read_request(operation, _query_words(head.query))

    def decoding_bytes(self, text: memoryview) -> int:
        return estimates.to_read(self._request, text, self._head.limits)

    def decode(self, body: memoryview) -> Job:
        task, head = Task(self._request), self._head
        table = CsvTable(
            bytes(body),
            task.names_in_the_header(),
            charset=_charset(head.headers),
            mark=self._request.mark,
            progress=lambda _: head.cancellation.check(),
        )
        self._size, self._work = len(body), task.prepare(table, head.limits)
        return self._work.job

    def encoding_bytes(self, job: Job) -> int:
        return estimates.to_write(self._size, self._work)

    def encode(self, job: Job, result: Result) -> Reply:
        fields = {name: str(value) for name, value in result.fields.items()}
        if warnings := " ".join(warnings_of(self._work, result)):
            fields[WARNING] = warnings.encode("unicode_escape").decode()  # it quotes labels
        return Reply(
            list(self._work.inputs.table.as_csv(self._work.answer(result))),
            media_type=f"{MEDIA_TYPE}; charset=utf-8",
            headers={header_of(name): value for name, value in fields.items()},
        )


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
