"""Compiling many kernels at once. It takes processes, because each compiler holds a global lock."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

from probserve import machine
from probserve.backends.gpu.kernels import Kernel

T = TypeVar("T")

_work: Callable[[Kernel], Any]  # in a child


def in_processes(work: Callable[[Kernel], T], kernels: Iterable[Kernel]) -> Iterator[T]:
    """As `map`. The children are forked, so `work` may use a compiler, but never a card."""
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(machine.usable_cpus(), fork, _adopt, (work,)) as pool:
        yield from pool.map(_do, kernels)


def _adopt(work: Callable[[Kernel], Any]) -> None:
    global _work
    _work = work


def _do(kernel: Kernel) -> Any:
    return _work(kernel)
