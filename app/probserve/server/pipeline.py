"""The steps of every operation, whatever its protocol: read, decode, plan, run, encode."""

import asyncio
from collections.abc import Callable, Generator
from functools import partial
from time import monotonic, perf_counter
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from probserve.backends.protocol import Cancellation
from probserve.engine.family import family_of
from probserve.engine.plan import Job, Plan
from probserve.engine.planning import evaluations, working_bytes
from probserve.engine.runner import Engine
from probserve.errors import Error, Stalled, TooLarge, TooSlow
from probserve.formats.open_inference import WARNING_HEADER
from probserve.server.exchange import Exchange, Head, NeedsMemory
from probserve.server.http.reply import Reply
from probserve.server.http.timeout import TransferTimeout
from probserve.server.http.upload import HAS_ARRIVED, read_body
from probserve.server.resources.admission import Pool, Share
from probserve.server.resources.heap import Heap
from probserve.server.resources.kept_tensors import KeptInputs, KeptTensors
from probserve.server.resources.thread_pools import INLINE_EFFORT, INLINE_SECONDS, ThreadPools
from probserve.server.telemetry.request_log import SCOPE_KEY, Record
from probserve.settings import ServerSettings

T = TypeVar("T")
OpenExchange = Callable[[Head], Exchange]

_MOST_HEADROOM = 64 << 20
# What a request typically comes to, for each byte of its body. Reading on only while that would fit
# keeps uploads from filling the budget with bodies that there is no room to answer.
_FIRST_GUESS = {"max_binary_body": 2, "max_text_body": 4}
_UNRESERVED = 1 << 14  # less than a connection's own buffers
_LARGE = 1 << 20
_SENT_AT_ONCE = 1 << 16


class Pipeline:
    """What the requests of one worker share."""

    def __init__(self, engine: Engine, settings: ServerSettings) -> None:
        self.engine = engine
        self.limits = settings.limits
        self.default_device = settings.device
        budget = settings.memory_budget_a_worker
        self.kept = KeptTensors(budget // 2)
        self.thread_pools = ThreadPools(settings)
        self.heap = Heap()
        headroom = min(budget // 16, _MOST_HEADROOM)
        self.memory = Pool(budget, settings, headroom=headroom, make_room=self.kept.shrink_to)

    def route(self, path: str, open_exchange: OpenExchange) -> Route:
        return Route(path, partial(_Handler, self, open_exchange), methods=["POST"])


class _Handler:
    """One request, from its first byte to the last of its reply. Awaited, it is an ASGI call."""

    def __init__(
        self, pipeline: Pipeline, opening: OpenExchange, scope: Scope, receive: Receive, send: Send
    ) -> None:
        self._pipeline, self._open_exchange = pipeline, opening
        self._receive, self._send, self._memory = receive, send, Share(pipeline.memory)
        self._record: Record = scope[SCOPE_KEY]
        self._kept = KeptInputs(pipeline.kept, self._record.caller)
        self._cancellation = Cancellation(most_evaluations=pipeline.limits.max_evaluations)
        request = scope["path_params"], self._record.headers, scope["query_string"]
        self._head = Head(
            *request, pipeline.limits, pipeline.engine.threads, self._kept, self._cancellation
        )
        self._has_arrived = HAS_ARRIVED in scope
        self._caller_leaves: asyncio.Future[Any] | None = None

    def __await__(self) -> Generator[Any, None, None]:
        return self._serve().__await__()

    async def _serve(self) -> None:
        with self._memory:
            try:
                reply = await self._make_reply(self._open_exchange(self._head))
                self._kept.commit()
            except (Error, ClientDisconnect) as error:
                # Its frames hold the body, in a cycle that would outlive the reservation.
                error.__context__ = None
                raise error.with_traceback(None) from None
            finally:
                self._kept.end()
            is_short = reply.length <= _SENT_AT_ONCE
            self._memory.shrink_to(0 if is_short else reply.length)
            await (reply.send(self._send) if is_short else self._download(reply))

    async def _download(self, reply: Reply) -> None:
        started, timeout = perf_counter(), TransferTimeout(self._head.limits)
        try:
            for message in reply.messages():
                async with timeout.step():
                    await self._send(message)
                    await asyncio.sleep(0)  # a quick reader never makes `send` wait
        except TimeoutError:
            self._record.problem = Stalled.code
        self._record.seconds["download"] = perf_counter() - started

    async def _make_reply(self, exchange: Exchange) -> Reply:
        seconds = self._record.seconds
        limit, started = exchange.body_limit, perf_counter()
        growth = _FIRST_GUESS[limit]
        reserve = partial(self._reserve_for_upload, growth)
        body = await read_body(self._receive, self._head, limit, reserve, self._has_arrived)
        seconds["upload"] = perf_counter() - started - seconds.get("queue", 0)
        job = None
        try:
            text = exchange.text_of(body)
            # A look at the text costs far less than parsing it.
            decoding = await self._perform(len(text) // 8, lambda: exchange.decoding_bytes(text))
            while job is None:
                await self._reserve(len(body) + decoding, growth * len(body))
                try:
                    decoded = await self._perform(decoding, lambda: self._decode(exchange, body))
                    if isinstance(decoded, Reply):
                        return decoded
                    job = decoded
                except NeedsMemory as more:
                    decoding += more.size
            elements = evaluations(job.plan)
            self._check_limits(job.plan, elements)

            encoding = exchange.encoding_bytes(job)
            operation = job.plan.operation
            is_iterative, index = operation.family.is_iterative, job.arrays.get(operation.index)
            effort = operation.family.planning_bytes
            effort += index.size if is_iterative and index is not None else 0  # it may be read
            working = await self._perform(effort, lambda: working_bytes(job))
            working += self._kept.bytes_to_keep(job)
            scratch = self._pipeline.engine.scratch_bytes(job.plan)
            needed = len(body) + decoding + working + scratch + encoding
            await self._reserve(needed)
            self._memory.shrink_to(needed)
            effort = elements + working // 8 + encoding
            if is_iterative or "gpu" in (job.plan.options["device"], self._pipeline.default_device):
                effort += INLINE_EFFORT  # the GPU may be busy, or still compiling
            if effort <= INLINE_EFFORT:
                try:
                    return self._answer(exchange, job, Cancellation(monotonic() + INLINE_SECONDS))
                except TooSlow:
                    effort += INLINE_EFFORT
            return await self._perform(
                effort, lambda: self._answer(exchange, job, self._cancellation)
            )
        except TooLarge as refusal:
            raise (job.plan.explained(refusal) if job else refusal) from None
        finally:
            if self._caller_leaves:
                self._caller_leaves.cancel()
                self._cancellation.cancel()  # if this task was cancelled, a thread is still at work

    async def _reserve_for_upload(self, growth: int, arrived: int, expected: int) -> None:
        """Reserves for the part of a body that has arrived, since the rest may never come."""
        goal = min(growth * expected, self._room_for(expected))
        if arrived > _UNRESERVED:
            await self._grow(arrived, goal)

    async def _reserve(self, needed: int, likely: int = 0) -> None:
        if needed > _UNRESERVED:
            amount = min(max(needed, likely), self._room_for(needed))
            await self._grow(amount, amount)

    def _room_for(self, needed: int) -> int:
        """The most that this request could ever have. Refuses it if that is too little."""
        room = self._pipeline.memory.largest_share - self._kept.borrowed_bytes
        if needed > room:
            raise TooLarge(
                f"The request needs at least {needed} bytes of memory, and the budget has room "
                f"for {max(room, 0)} (PROBSERVE_MEMORY_BUDGET). Send it in smaller batches."
            )
        return room

    async def _grow(self, amount: int, goal: int) -> None:
        memory = self._pipeline.memory
        if not self._memory.try_growing_to(amount, goal):
            started = perf_counter()
            try:
                await self._memory.grow_to(amount, goal)
            finally:
                self._note_wait(started)
        if amount >= _LARGE:
            self._pipeline.heap.trim_if_over(memory.capacity - memory.held)

    async def _perform(self, effort: int, work: Callable[[], T]) -> T:
        if effort <= INLINE_EFFORT:
            return work()
        if self._caller_leaves is None:
            self._watch()
        queued = perf_counter()

        def unless_abandoned() -> T:
            nonlocal queued
            self._note_wait(queued)
            self._check_caller()
            try:
                return work()
            finally:
                queued = perf_counter()  # for it may be queued again

        try:
            return await self._pipeline.thread_pools.run(
                effort, unless_abandoned, self._cancellation
            )
        finally:
            self._check_caller()

    def _watch(self) -> None:
        """Stops the kernels at the deadline, or when nobody waits for the answer any more."""
        self._cancellation.deadline = monotonic() + self._head.limits.timeout
        self._caller_leaves = asyncio.ensure_future(self._receive())
        self._caller_leaves.add_done_callback(lambda _: self._cancellation.cancel())

    def _check_caller(self) -> None:
        if self._caller_leaves and self._caller_leaves.done():
            raise ClientDisconnect

    def _note_wait(self, since: float) -> None:
        seconds = self._record.seconds
        seconds["queue"] = seconds.get("queue", 0) + perf_counter() - since

    def _decode(self, exchange: Exchange, body: memoryview) -> Job | Reply:
        started = perf_counter()
        decoded = exchange.decode(body)
        if isinstance(decoded, Job):
            self._record.operation = decoded.plan.operation.name
        self._record.seconds["decode"] = perf_counter() - started
        return decoded

    def _check_limits(self, plan: Plan, elements: int) -> None:
        limits = self._head.limits
        if plan.layout.summed_to is not None:  # first, or a result would be blamed
            limits.check("max_elements", plan.layout.group_count or 0, "The number of groups")
        for name, shape in plan.outputs.items():
            limits.check_shape(shape, name)
        family_of(plan.operation).check(plan, limits)
        remedy = plan.operation.family.if_too_costly
        limits.check("max_evaluations", elements, "The number of evaluations", remedy=remedy)

    def _answer(self, exchange: Exchange, job: Job, cancellation: Cancellation) -> Reply:
        record, seconds = self._record, self._record.seconds
        started = perf_counter()
        self._kept.use_kept_copies(job)
        result = self._pipeline.engine.run(job, cancellation)
        computed = perf_counter()
        record.device, record.fell_back = result.fields["device"], result.fell_back
        record.elements = evaluations(job.plan)
        self._check_caller()
        reply = exchange.encode(job, result)
        seconds["compute"], seconds["encode"] = computed - started, perf_counter() - computed
        if warnings := " ".join(exchange.warnings(result)):
            reply.headers[WARNING_HEADER] = warnings.encode("unicode_escape").decode()  # to ASCII
        reply.headers["server-timing"] = (
            f"decode;dur={seconds['decode'] * 1e3:.3f}, "
            f"compute;dur={seconds['compute'] * 1e3:.3f}, "
            f"encode;dur={seconds['encode'] * 1e3:.3f}"
        )
        return reply
