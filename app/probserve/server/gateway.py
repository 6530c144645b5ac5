"""What every request passes, whatever its route: an id, the key check, the log and the metrics."""

import contextlib
import functools
import hashlib
import hmac
import itertools
import logging
import re
import secrets
from asyncio import Event
from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import perf_counter

from starlette.requests import ClientDisconnect
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from probserve.errors import Error, Stalled, TooLarge, Unauthorized
from probserve.server import problems
from probserve.server.http.headers import check_head, headers_of
from probserve.server.http.reply import Reply
from probserve.server.http.timeout import TransferTimeout
from probserve.server.telemetry.metrics import Metrics
from probserve.server.telemetry.request_log import SCOPE_KEY, Record, RequestLog
from probserve.settings import Limits, ServerSettings

_USABLE_ID = re.compile(r"[\w.:=+/-]{1,128}", re.ASCII)
_SECONDS_FOR_UNINVITED_BODY = 0.5  # one that is sent with no wait for 100 Continue
_LONGEST_PATH = 512  # whose route is remembered

_logger = logging.getLogger("probserve")


@dataclass(eq=False)
class Gateway:
    app: ASGIApp
    settings: ServerSettings
    routes: Sequence[Route]
    public: Sequence[Route]  # those that need no key
    draining: Event
    metrics: Metrics
    log: RequestLog

    def __post_init__(self) -> None:
        self._digests = [hashlib.sha256(key.encode()).digest() for key in self.settings.api_keys]
        self._recall_route = functools.lru_cache(512)(self._find_route)
        self._ids = map(f"{secrets.token_hex(6)}-{{}}".format, itertools.count(1))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started = perf_counter()
        headers = headers_of(scope)
        given_id = headers.get("x-request-id")
        request_id = given_id if given_id and _USABLE_ID.fullmatch(given_id) else next(self._ids)
        record = scope[SCOPE_KEY] = Record(request_id, headers)
        channel = _Channel(receive, send, record, self.draining)
        try:
            await self._serve(scope, channel, record)
            record.seconds["total"] = perf_counter() - started
        finally:
            record.route = getattr(scope.get("route"), "path", "")
            self.metrics.count(record)
            if self.settings.request_log:
                self.log.add(scope, record)
        if channel.is_held_open:
            await channel.end(self.settings.limits)
        return None

    async def _serve(self, scope: Scope, channel: "_Channel", record: Record) -> None:
        try:
            check_head(scope["http_version"], record.headers)
            find = self._recall_route if len(scope["path"]) < _LONGEST_PATH else self._find_route
            routed = find(scope["method"], scope["path"], scope.get("root_path", ""))
            if self._digests:
                record.caller = self._identify(record.headers.get("authorization", ""), routed)
            scope.update(routed)
            # Operations, all POSTs, skip the framework's layers, which small requests would feel.
            app: ASGIApp = routed["route"].app if routed and scope["method"] == "POST" else self.app
            return await app(scope, channel.receive, channel.send)
        except ClientDisconnect:
            return None
        except Exception as failure:
            if channel.has_replied:
                raise
            refusal = _refusal(failure, scope, record)
        return await refusal.send(channel.send)

    def _find_route(self, method: str, path: str, root_path: str) -> Scope:
        request = {"type": "http", "method": method, "path": path, "root_path": root_path}
        for route in self.routes:
            match, routed = route.matches(request)
            if match is Match.FULL:
                return {**routed, "route": route}
        return {}

    def _identify(self, authorization: str, routed: Scope) -> int:
        """Takes the same time wherever the token differs from a key, and whatever their lengths."""
        token = authorization.encode("latin-1").partition(b" ")[2]
        given = hashlib.sha256(token.strip()).digest()
        matches = [hmac.compare_digest(given, digest) for digest in self._digests]
        is_bearer = authorization.lower().startswith("bearer ")
        if is_bearer and any(matches):
            return matches.index(True) + 1
        if routed.get("route") in self.public:
            return 0
        if is_bearer:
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

    def __init__(self, receive: Receive, send: Send, record: Record, draining: Event) -> None:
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
            if self._draining.is_set() or (self._awaits_continue and self._is_uploading):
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
