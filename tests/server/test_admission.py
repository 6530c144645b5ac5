"""The pool on its own, where the order of events is ours to choose."""

import asyncio

import pytest

from probserve.errors import Unavailable
from probserve.server.resources.admission import Pool, Share
from probserve.settings import ServerSettings

PATIENT = ServerSettings(queue_length=8, queue_timeout=60)


def in_a_loop(test):
    return lambda: asyncio.run(test())


def holding(pool, amount):
    share = Share(pool)
    assert share.try_growing_to(amount)
    return share


async def queued(share, amount):
    assert not share.try_growing_to(amount)
    task = asyncio.create_task(share.grow_to(amount))
    await asyncio.sleep(0)
    return task


@in_a_loop
async def test_large_shares_are_served_in_order():
    pool = Pool(100, PATIENT)
    first, second, third = holding(pool, 60), Share(pool), Share(pool)
    waits = [await queued(second, 90), await queued(third, 30)]
    first.shrink_to(0)
    assert (second.held, third.held) == (90, 0)
    second.shrink_to(70)
    await asyncio.gather(*waits)
    assert (pool.held, pool.waiting) == (100, 0)


@in_a_loop
async def test_small_shares_pass_the_queue_and_have_room_of_their_own():
    pool = Pool(100, PATIENT, headroom=20)
    holding(pool, 80)
    wait = await queued(Share(pool), 6)
    for _ in range(4):
        holding(pool, 5)
    assert not Share(pool).try_growing_to(1)
    assert not wait.done()


@in_a_loop
async def test_a_growing_share_goes_before_a_new_one():
    pool = Pool(100, PATIENT)
    leaving, growing, new = holding(pool, 50), holding(pool, 40), Share(pool)
    waits = [await queued(new, 50), await queued(growing, 90)]
    leaving.shrink_to(0)
    await waits[1]
    assert (growing.held, new.held) == (90, 0)


@in_a_loop
async def test_shares_that_wait_for_each_other_do_not_wait_for_long():
    pool = Pool(100, PATIENT)
    older, younger = holding(pool, 50), holding(pool, 50)
    wait = await queued(older, 80)
    with younger, pytest.raises(Unavailable):
        await younger.grow_to(80)
    await wait
    assert pool.held == older.held == 80


@in_a_loop
async def test_the_queue_is_bounded_in_length_and_time():
    pool = Pool(1, ServerSettings(queue_length=1, queue_timeout=0.01))
    holding(pool, 1)
    wait = await queued(Share(pool), 1)
    with pytest.raises(Unavailable):
        await Share(pool).grow_to(1)
    assert not wait.done()
    with pytest.raises(Unavailable):
        await wait
    assert (pool.held, pool.waiting) == (1, 0)


@in_a_loop
async def test_whoever_leaves_the_queue_lets_the_next_in():
    pool = Pool(100, PATIENT)
    holding(pool, 50)
    leaver, follower = await queued(Share(pool), 90), await queued(Share(pool), 20)
    leaver.cancel()
    await follower
    assert (pool.held, pool.waiting) == (70, 0)


@in_a_loop
async def test_a_share_grows_only_while_its_goal_would_fit():
    pool = Pool(100, PATIENT)
    ahead, behind = holding(pool, 1), holding(pool, 1)
    assert behind.try_growing_to(10, goal=80)
    assert ahead.try_growing_to(30, goal=80)
    assert not behind.try_growing_to(11, goal=80)
    assert ahead.try_growing_to(80)


@in_a_loop
async def test_small_shares_that_may_stall_leave_room_for_those_that_cannot():
    pool = Pool(100, PATIENT, headroom=20)
    holding(pool, 80)
    while Share(pool).try_growing_to(1, goal=2):
        pass
    assert Share(pool).try_growing_to(5)


@in_a_loop
async def test_a_claim_that_does_not_fit_is_passed_after_a_while():
    pool = Pool(100, ServerSettings(queue_length=8, queue_timeout=2))
    holding(pool, 50)
    blocked, follower = await queued(Share(pool), 90), await queued(Share(pool), 20)
    await follower
    assert not blocked.done()


@in_a_loop
async def test_a_new_share_leaves_room_for_one_that_is_growing_until_that_stalls():
    pool = Pool(100, ServerSettings(queue_length=8, queue_timeout=2))
    assert Share(pool).try_growing_to(1, goal=80)
    await (await queued(Share(pool), 30))
    assert pool.held == 31


@in_a_loop
async def test_a_stalled_share_does_not_hide_that_others_wait_for_each_other():
    pool = Pool(100, PATIENT)
    _, older, younger = holding(pool, 1), holding(pool, 50), holding(pool, 40)
    wait = await queued(older, 80)
    with younger, pytest.raises(Unavailable):
        await asyncio.wait_for(younger.grow_to(80), 10)
    await wait
