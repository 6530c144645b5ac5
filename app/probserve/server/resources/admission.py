"""Admission: sharing out something scarce, with a short queue and then a refusal."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from probserve.errors import Unavailable
from probserve.settings import ServerSettings

_BUSY = "The server has no room for this request now. Try again shortly."
# As fractions of the queue's timeout.
_WAIT_BEFORE_PASSING = 0.2
_PROMISE_DURATION = 0.05


class Share:
    """What one request holds of a pool. It starts empty, and `with` empties it again."""

    def __init__(self, pool: "Pool") -> None:
        self._pool = pool
        self.held = 0

    def __enter__(self) -> "Share":
        return self

    def __exit__(self, *_: object) -> None:
        self.shrink_to(0)

    def try_growing_to(self, amount: int, goal: int = 0) -> bool:
        """`goal` is what the share is likely to need before it gives anything back."""
        pool, goal = self._pool, max(amount, goal)
        return amount <= self.held or pool.take(self, amount, goal, is_first=not pool.waiting)

    async def grow_to(self, amount: int, goal: int = 0) -> None:
        if not self.try_growing_to(amount, goal):
            await self._pool.wait_for(self, amount, max(amount, goal))

    def shrink_to(self, amount: int) -> None:
        if amount < self.held:
            self._pool.give_back(self, amount)


@dataclass(eq=False)
class _Claim:
    share: Share
    amount: int
    goal: int
    answer: asyncio.Future[bool]
    may_pass: bool = False


class Pool:
    """First come, first served, with three exceptions. For the event loop's thread only.

    A small share passes the queue, and may use the `headroom` that large ones must leave. A share
    that is growing goes before those that hold less, for it is nearer to giving everything back.
    And one that has waited a while passes those that still do not fit.

    A share grows only while its whole goal would fit, so the last to grow can always finish.
    For a moment after each doubling it is also promised its goal, which new shares must leave
    free. Otherwise a crowd would fill the pool with beginnings, and finish one at a time.
    `make_room(spare)` asks whoever borrows the unheld part to make do with `spare` of it.
    """

    def __init__(
        self,
        capacity: int,
        settings: ServerSettings,
        *,
        headroom: int = 0,
        make_room: Callable[[int], bool] = lambda spare: True,
    ) -> None:
        self.capacity = capacity
        self.largest_share = capacity - headroom
        self.held = 0
        self._headroom = headroom
        self._queue_length, self._timeout = settings.queue_length, settings.queue_timeout
        self._make_room = make_room
        self._claims: list[_Claim] = []
        self._promises: dict[Share, tuple[int, asyncio.TimerHandle]] = {}  # a goal, and its end

    @property
    def waiting(self) -> int:
        return len(self._claims)

    async def wait_for(self, share: Share, amount: int, goal: int) -> None:
        if not share.held and len(self._claims) >= self._queue_length:
            raise Unavailable(_BUSY)
        claim = _Claim(share, amount, goal, asyncio.get_running_loop().create_future())
        self._claims.append(claim)
        self._claims.sort(key=lambda each: -each.share.held)
        self._serve_claims()
        first_wait = _WAIT_BEFORE_PASSING * self._timeout
        try:
            await asyncio.wait([claim.answer], timeout=first_wait)
            if not claim.answer.done():
                claim.may_pass = True
                self._serve_claims()
                await asyncio.wait([claim.answer], timeout=self._timeout - first_wait)
        finally:
            if not claim.answer.done():
                self._answer(claim, is_granted=False)
                self._serve_claims()
        if not claim.answer.result():
            raise Unavailable(_BUSY)

    def give_back(self, share: Share, down_to: int) -> None:
        self._set(share, down_to)
        self._end_promise(share)

    def take(self, share: Share, amount: int, goal: int, *, is_first: bool) -> bool:
        others, needed = self.held - share.held, goal
        if not (share.held or self._is_small(goal)):
            if not is_first:
                return False
            needed += sum(max(due - to.held, 0) for to, (due, _) in self._promises.items())
        if others + needed > self._ceiling(amount, goal):
            return False
        if not self._make_room(self.capacity - others - amount):
            return False
        if amount < goal and amount.bit_length() > share.held.bit_length():
            self._promise(share, goal)
        self._set(share, amount)
        return True

    def _is_small(self, goal: int) -> bool:
        return goal <= self._headroom // 4

    def _ceiling(self, amount: int, goal: int) -> int:
        """A small share that is short of its goal may stall there, so it leaves some headroom."""
        if not self._is_small(goal):
            return self.largest_share
        return self.capacity if amount == goal else self.capacity - self._headroom // 2

    def _set(self, share: Share, amount: int) -> None:
        self.held += amount - share.held
        share.held = amount

    def _promise(self, share: Share, goal: int) -> None:
        if share in self._promises:
            self._promises[share][1].cancel()
        seconds, loop = _PROMISE_DURATION * self._timeout, asyncio.get_running_loop()
        self._promises[share] = goal, loop.call_later(seconds, self._end_promise, share)

    def _end_promise(self, share: Share) -> None:
        if share in self._promises:
            self._promises.pop(share)[1].cancel()
        if self._claims:
            self._serve_claims()

    def _serve_claims(self) -> None:
        for claim in list(self._claims):
            is_first = claim.may_pass or claim is self._claims[0]
            if self.take(claim.share, claim.amount, claim.goal, is_first=is_first):
                self._answer(claim, is_granted=True)
        growing = [claim for claim in self._claims if claim.share.held]
        if growing and self._wait_for_each_other(growing):
            self._answer(growing[-1], is_granted=False)

    def _wait_for_each_other(self, growing: list[_Claim]) -> bool:
        """Whether none could go on, even once every other share had been given back."""
        stuck = sum(claim.share.held for claim in growing)
        return stuck == self.held or all(
            stuck - claim.share.held + claim.goal > self._ceiling(claim.amount, claim.goal)
            for claim in growing
        )

    def _answer(self, claim: _Claim, *, is_granted: bool) -> None:
        self._claims.remove(claim)
        claim.answer.set_result(is_granted)
