"""The way of every operation, whatever its protocol: read, decode, plan, run, encode."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from probserve.backends.protocol import Cancellation
from probserve.engine.plan import Plan
from probserve.engine.runner import Engine, Result
from probserve.errors import Error
from probserve.limits import Limits
from probserve.server import problems
from probserve.server.exchange import Exchange, Head, json_reply_bytes
from probserve.server.reply import Reply
from probserve.server.upload import Upload

# Work this small takes less time than handing it to a thread.
_INLINE_BODY_BYTES = 1 << 14
_INLINE_EVALUATIONS = 1 << 11


@dataclass(frozen=True)
class Pipeline:
    engine: Engine
    limits: Limits

    def route(self, path: str, open_exchange: Callable[[Head], Exchange]) -> Route:
        return Route(path, _Endpoint(self, open_exchange), methods=["POST"])


def Endpoint(pipeline: Pipeline, factory: Any) -> "_Endpoint":  # noqa: N802
    """For the routes that do not yet use `Pipeline.route`."""

    def open_exchange(head: Head) -> Any:
        exchange = factory(head.path, head.headers, head.limits)
        exchange.decoding_bytes = lambda body: (
            5 * int(head.headers.get("inference-header-content-length", len(body)))
        )
        exchange.encoding_bytes = lambda plan: json_reply_bytes(
            exchange.json_shapes(plan), head.limits
        )
        return exchange

    return _Endpoint(pipeline, open_exchange)


@dataclass(frozen=True)
class _Endpoint:
    """A plain ASGI application, which spares small requests the cost of FastAPI's own layers."""

    pipeline: Pipeline
    open_exchange: Callable[[Head], Exchange]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = {
            key.decode("latin-1"): value.decode("latin-1") for key, value in scope["headers"]
        }
        upload = Upload(receive, headers, self.pipeline.limits)
        head = Head(scope["path_params"], headers, scope["query_string"], self.pipeline.limits)
        try:
            exchange = self.open_exchange(head)
            reply = await _Job(self.pipeline, exchange, upload).run()
        except ClientDisconnect:
            return
        except Error as error:
            reply = problems.refusal(error, scope)
        await reply.send(send, then_end=upload.is_complete)
        if not upload.is_complete:
            await upload.drain()
            await reply.end(send)


class _Job:
    def __init__(self, pipeline: Pipeline, exchange: Exchange, upload: Upload) -> None:
        self._engine, self._limits = pipeline.engine, pipeline.limits
        self._exchange = exchange
        self._upload = upload
        self._cancellation = Cancellation()
        self._decode_seconds = 0.0

    async def run(self) -> Reply:
        body = await self._upload.read(self._exchange.body_limit)
        if len(body) > _INLINE_BODY_BYTES or self._upload.is_compressed:
            return await self._in_thread(lambda: self._answer(self._plan(body)))
        plan = self._plan(body)
        if max(map(math.prod, [(plan.evaluations,), *plan.output_shapes])) > _INLINE_EVALUATIONS:
            return await self._in_thread(lambda: self._answer(plan))
        return self._answer(plan)

    async def _in_thread(self, work: Callable[[], Reply]) -> Reply:
        loop = asyncio.get_running_loop()
        deadline = loop.call_later(self._limits.timeout, self._cancellation.cancel)
        try:
            return await loop.run_in_executor(None, work)
        finally:
            deadline.cancel()
            self._cancellation.cancel()  # if this task was cancelled, the thread is still at work

    def _plan(self, body: memoryview) -> Plan:
        started = perf_counter()
        plan = self._exchange.decode(self._upload.decompress(body, self._exchange.body_limit))
        limits = self._limits
        if plan.options.include_value:
            limits.check_shape(plan.shape, plan.operation.value_name)
        limits.check("max_evaluations", plan.evaluations, "The number of evaluations")
        self._exchange.encoding_bytes(plan)
        self._decode_seconds = perf_counter() - started
        return plan

    def _answer(self, plan: Plan) -> Reply:
        started = perf_counter()
        result = self._engine.run(plan, self._cancellation)
        computed = perf_counter()
        reply = self._exchange.encode(plan, result)
        reply.headers["server-timing"] = (
            f"decode;dur={self._decode_seconds * 1e3:.3f}, "
            f"compute;dur={(computed - started) * 1e3:.3f}, "
            f"encode;dur={(perf_counter() - computed) * 1e3:.3f}"
        )
        return reply


def reply_fields(plan: Plan, result: Result) -> dict[str, object]:
    """What a reply holds besides its tensors."""
    totals = {"outside_support": result.outside_support} if plan.operation.family == "pdf" else {}
    return {**totals, "dtype": result.dtype, "device": result.device}
