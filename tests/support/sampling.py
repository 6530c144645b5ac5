"""What `pytest --sample` leaves out. docs/testing.md describes the markers."""

import zlib
from collections import Counter, defaultdict


def left_out(items):
    found = {item for item in items if item.get_closest_marker("exhaustive")}
    for marker, choose in (("grid", _of_grid), ("one_case", _one)):
        by_function = defaultdict(list)
        for item in items:
            if item not in found and item.get_closest_marker(marker):
                by_function[item.parent, item.originalname].append(item)
        for cases in by_function.values():
            found |= set(cases) - set(choose(cases))
    return found


def _of_grid(items):
    # There is one id for each `parametrize`, so a case that is listed whole is never dropped.
    by_ids = {tuple(item.callspec._idlist): item for item in items}
    return [by_ids[ids] for ids in spread(by_ids)]


def _one(items):
    """By the function's name, so that the functions do not all take the first distribution."""
    return [items[zlib.crc32(items[0].originalname.encode()) % len(items)]]


def spread(cases):
    """Few of these tuples, in which each place still takes each of its values, about as often."""
    uses, chosen = Counter(), []

    def rank(case):
        counts = [uses[value] for value in enumerate(case)]
        return -counts.count(0), sum(counts)

    while True:
        best = min(cases, key=rank)
        if all(uses[value] for value in enumerate(best)):
            return chosen
        chosen.append(best)
        uses.update(enumerate(best))
