"""Keeps the fuzzers' targets and seeds in working order between runs."""

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_whole_and_cut_short_are_answered_or_refused(name):
    target, seeds = TARGETS[name]
    for number, seed in enumerate(seeds()):
        target(seed)
        target(seed[: number % len(seed)])
