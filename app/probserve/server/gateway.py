"""What every request passes, whatever its route: an id, the key check, the log and the metrics."""

import contextlib
import functools
import itertools
import logging
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from time import perf_counter

from starlette.requests import ClientDisconnect
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from probserve.errors import Error, Stalled, TooLarge, Unauthorized
from probserve.server import problems
from probserve.server.http.draining import Draining
from probserve.server.http.headers import check_head, headers_of
from probserve.server.http.reply import Reply
from probserve.server.http.timeout import TransferTimeout
from probserve.server.keys import NOBODY, Keys
from probserve.server.pipeline import OperationEndpoint
from probserve.server.telemetry.record import SCOPE_KEY, Record
from probserve.settings import Limits

_USABLE_ID = re.compile(r"[\w.:=+/-]{1,128}", re.ASCII)
_SECONDS_FOR_UNINVITED_BODY = 0.5  # one that is sent with no wait for 100 Continue
_LONGEST_PATH = 512  # whose route is remembered

_logger = logging.getLogger("probserve")


class Gateway:
    def __init__(
        self,
        app: ASGIApp,
        *,
        keys: Keys,
        limits: Limits,
        routes: Sequence[Route],
        public: Sequence[Route],
        draining: Draining,
        report: Callable[[Scope, Record], None],
    ) -> None:
        self._app = app
        self._keys = keys
        self._limits = limits
        self._paths = {each.endpoint: each.path for each in routes}
        self._operations = [each for each in routes if isinstance(each.endpoint, OperationEndpoint)]
        self._route_to_operation = functools.lru_cache(512)(self._match_operation)
        self._public = public
        self._draining = draining
        self._report = report
        self._ids = map(f"{secrets.token_hex(6)}-{{}}".format, itertools.count(1))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = perf_counter()
        headers = headers_of(scope)
        given_id = headers.get("x-request-id")
        request_id = given_id if given_id and _USABLE_ID.fullmatch(given_id) else next(self._ids)
        record = scope[SCOPE_KEY] = Record(request_id, headers)
        channel = _Channel(receive, send, record, self._draining)
        try:
            await self._serve(scope, channel, record)
            record.seconds["total"] = perf_counter() - started
        finally:
            record.route = self._paths.get(scope["endpoint"], "") if "endpoint" in scope else ""
            self._report(scope, record)
        if channel.is_held_open:
            await channel.end(self._limits)
        return None

    async def _serve(self, scope: Scope, channel: "_Channel", record: Record) -> None:
        try:
            check_head(scope["http_version"], record.headers)
            if self._keys.are_required:
                self._authenticate(scope, record)
            # Operations skip the framework's router and layers, which small requests would feel.
            path = scope["path"][:_LONGEST_PATH]
            routed = self._route_to_operation(scope["method"], path, scope.get("root_path", ""))
            scope.update(routed)
            app: ASGIApp = routed.get("endpoint", self._app)
            return await app(scope, channel.receive, channel.send)
        except ClientDisconnect:
            return None
        except Exception as failure:
            if channel.has_replied:
                raise
            refusal = _refusal(failure, scope, record)
        return await refusal.send(channel.send)

    def _match_operation(self, method: str, path: str, root_path: str) -> Scope:
        request = {"type": "http", "method": method, "path": path, "root_path": root_path}
        for route in self._operations if len(path) < _LONGEST_PATH else ():
            match, routed = route.matches(request)
            if match is Match.FULL:
                return {**routed, "route": route}
        return {}

    def _authenticate(self, scope: Scope, record: Record) -> None:
        authorization = record.headers.get("authorization", "")
        record.caller = self._keys.identify(authorization)
        if record.caller == NOBODY and not any(
            route.matches(scope)[0] is Match.FULL for route in self._public
        ):
            if authorization.lower().startswith("bearer "):
                raise Unauthorized("The API key is wrong: it is not one of this server's.")
            raise Unauthorized("Send an API key of this server as 'Authorization: Bearer KEY'.")


def _refusal(failure: Exception, scope: Scope, record: Record) -> Reply:
    if isinstance(failure, Error):
        error = failure
    elif isinstance(failure, MemoryError):  # the system allows less than the budget
        error = TooLarge("There is not enough free memory for this request.")
    else:
        _logger.error("Request %s met a fault.", record.id, exc_info=failure)
        error = Error(f"The server's log says why, under {record.id}.")
    record.problem = error.code
    return problems.refusal(error, scope)


class _Channel:
    """The messages to and from the caller, noted in the record as they pass."""

    def __init__(self, receive: Receive, send: Send, record: Record, draining: Draining) -> None:
        self._receive, self._send = receive, send
        self._record = record
        self._draining = draining
        headers = record.headers
        self._is_uploading = (
            headers.get("content-length", "0") != "0" or "transfer-encoding" in headers
        )
        self._awaits_continue = headers.get("expect", "").lower() == "100-continue"
        self.has_replied = self.is_held_open = False

    async def receive(self) -> Message:
        self._awaits_continue &= self.has_replied  # until then, receiving sends 100 Continue
        message = await self._receive()
        self._is_uploading = message.get("more_body", False)
        self._record.bytes_in += len(message.get("body", b""))
        return message

    async def send(self, message: Message) -> None:
        record = self._record
        if message["type"] == "http.response.start":
            self.has_replied, record.status = True, message["status"]
            message["headers"] = [*message["headers"], (b"x-request-id", record.id.encode())]
            # Whether an uninvited body follows is unknown, so it could swallow the next request.
            if self._draining.has_begun or (self._awaits_continue and self._is_uploading):
                message["headers"].append((b"connection", b"close"))
        else:
            record.bytes_out += len(message.get("body", b""))
            if self._is_uploading and record.problem != Stalled.code:
                message["more_body"] = self.is_held_open = True
        await self._send(message)

    async def end(self, limits: Limits) -> None:
        """Reads and discards the rest of the upload. Closing before that would lose the reply."""
        if self._awaits_continue:
            limits = replace(limits, stall_timeout=_SECONDS_FOR_UNINVITED_BODY)
        timeout = TransferTimeout(limits)
        with contextlib.suppress(TimeoutError):
            while self._is_uploading:
                async with timeout.step():
                    await self.receive()
        await self._send({"type": "http.response.body"})
