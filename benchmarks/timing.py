"""Timing contenders side by side, and writing the results as a table."""

import math
import platform
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from time import perf_counter, sleep

from probserve.library import default_engine

ROUNDS = 5
SECONDS_A_TURN = 0.04
LEAST_SECONDS = 4  # a shared machine has slow spells, which each contender must outlast


def best_times(
    contenders: Mapping[str, Callable[[], object]], least_seconds: float = LEAST_SECONDS
) -> dict[str, float]:
    """Milliseconds for each one's fastest call. They take turns, so all meet the same noise."""
    best = dict.fromkeys(contenders, math.inf)
    rounds, earliest_end = 0, perf_counter() + least_seconds
    while rounds < ROUNDS or perf_counter() < earliest_end:
        rounds += 1
        for name, call in contenders.items():
            sleep(0.01)  # lets the last contender's threads stop spinning
            end, calls = perf_counter() + SECONDS_A_TURN, 0
            while calls < 2 or perf_counter() < end:
                start = perf_counter()
                call()
                best[name], calls = min(best[name], perf_counter() - start), calls + 1
    return {name: seconds * 1e3 for name, seconds in best.items()}


def figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}"


def ratio(number: float) -> str:
    return f"{number:.{2 if number < 3 else 1 if number < 30 else 0}f}x"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(map(table_row, (head, ["---"] * len(head), *rows)))


def table_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def machine() -> str:
    cpu = default_engine().cpu.describe()
    described = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    model = re.search(r"model name\s*: (.*)", described)
    peers = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "torch", "jax"))
    return (
        f"{model[1] if model else platform.machine()}, {cpu['isa']}, {cpu['threads']} threads; "
        f"Python {platform.python_version()}, {peers}."
    )
