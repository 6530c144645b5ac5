"""Admission: sharing out something scarce, with a short queue and then a refusal."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from probserve.errors import Unavailable

_BUSY = "The server has no room for this request now. Try again shortly."
_PATIENCE = 0.2  # the part of its time in the queue for which a claim keeps its place


@dataclass(frozen=True)
class Queueing:
    length: int
    timeout: float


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
        return amount <= self.held or self._pool.take_at_once(self, amount, max(amount, goal))

    async def wait_to_grow_to(self, amount: int, goal: int = 0) -> None:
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
    `make_room(spare)` asks whoever borrows the unheld part to make do with `spare` of it.
    """

    def __init__(
        self,
        capacity: int,
        queueing: Queueing,
        *,
        headroom: int = 0,
        make_room: Callable[[int], bool] = lambda spare: True,
    ) -> None:
        self.capacity = capacity
        self.largest_share = capacity - headroom
        self.held = 0
        self._headroom = headroom
        self._queueing = queueing
        self._make_room = make_room
        self._claims: list[_Claim] = []

    @property
    def waiting(self) -> int:
        return len(self._claims)

    def take_at_once(self, share: Share, amount: int, goal: int) -> bool:
        return self._take(share, amount, goal, is_first=not self._claims)

    async def wait_for(self, share: Share, amount: int, goal: int) -> None:
        if not share.held and len(self._claims) >= self._queueing.length:
            raise Unavailable(_BUSY)
        claim = _Claim(share, amount, goal, asyncio.get_running_loop().create_future())
        self._claims.append(claim)
        self._claims.sort(key=lambda each: -each.share.held)
        self._serve_claims()
        try:
            await asyncio.wait([claim.answer], timeout=_PATIENCE * self._queueing.timeout)
            if not claim.answer.done():
                claim.may_pass = True
                self._serve_claims()
                await asyncio.wait([claim.answer], timeout=(1 - _PATIENCE) * self._queueing.timeout)
        finally:
            if not claim.answer.done():
                self._answer(claim, is_granted=False)
                self._serve_claims()
        if not claim.answer.result():
            raise Unavailable(_BUSY)

    def give_back(self, share: Share, down_to: int) -> None:
        self._set(share, down_to)
        if self._claims:
            self._serve_claims()

    def _take(self, share: Share, amount: int, goal: int, *, is_first: bool) -> bool:
        is_small = goal <= self._headroom // 4
        ceiling = self.largest_share
        if is_small:  # one that is short of its goal may stall there, so it leaves some headroom
            ceiling += self._headroom if amount == goal else self._headroom // 2
        others = self.held - share.held
        if (
            (is_first or is_small or share.held)
            and others + goal <= ceiling
            and self._make_room(self.capacity - others - amount)
        ):
            self._set(share, amount)
            return True
        return False

    def _set(self, share: Share, amount: int) -> None:
        self.held += amount - share.held
        share.held = amount

    def _serve_claims(self) -> None:
        for claim in list(self._claims):
            is_first = claim.may_pass or claim is self._claims[0]
            if self._take(claim.share, claim.amount, claim.goal, is_first=is_first):
                self._answer(claim, is_granted=True)
        growing = [claim for claim in self._claims if claim.share.held]
        if growing and sum(claim.share.held for claim in growing) == self.held:
            self._answer(growing[-1], is_granted=False)  # each was waiting for another to finish

    def _answer(self, claim: _Claim, *, is_granted: bool) -> None:
        self._claims.remove(claim)
        claim.answer.set_result(is_granted)
