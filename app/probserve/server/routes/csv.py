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
from probserve.families import FAMILIES, find_operation
from probserve.formats.csv.text import Text
from probserve.server.exchange import Head
from probserve.server.http.reply import Reply
from probserve.server.pipeline import Pipeline
from probserve.tables import estimates
from probserve.tables.inputs import Inputs
from probserve.tables.request import is_by_group, read_request
from probserve.tables.scores import Scores
from probserve.tables.summary import Summary

MEDIA_TYPE = "text/csv"
_CHARSET = re.compile(r"""charset="?([\w-]+)""", re.IGNORECASE)


def routes(pipeline: Pipeline) -> list[Route]:
    return [
        pipeline.route(f"/v1/csv/{family.name}/{{subject}}", partial(_CsvExchange, family.name))
        for family in FAMILIES
        if family.table_rows
    ]


def path_of(operation: Operation) -> str:
    return f"/v1/csv/{operation.family.name}/{operation.subject}"


def header_of(field: str) -> str:
    """The header that carries a field of the JSON reply."""
    return f"probserve-{field.replace('_', '-')}"


class _CsvExchange:
    body_limit = "max_text_body"

    def __init__(self, family: str, head: Head) -> None:
        self._head = head
        operation = find_operation(family, head.path["subject"])
        self._request = read_request(operation, _query_words(head.query))

    def decoding_bytes(self, body: memoryview) -> int:
        return estimates.to_read(self._request, body, self._head.limits)

    def decode(self, body: memoryview) -> Job:
        self._text = Text(body, _charset(self._head.headers))
        inputs = Inputs(self._request, self._text, lambda _: self._head.cancellation.check())
        kind = Summary if is_by_group(self._request.operation) else Scores
        self._table = kind(inputs, self._head.limits)
        return self._table.job

    def encoding_bytes(self, job: Job) -> int:
        return estimates.to_write(self._text, self._table)

    def encode(self, job: Job, result: Result) -> Reply:
        return Reply(
            list(self._table.write(result)),
            media_type=f"{MEDIA_TYPE}; charset=utf-8",
            headers={header_of(name): str(value) for name, value in result.fields.items()},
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
