"""Predicting whether the GPU would answer a call sooner, from a few timed calls."""

import math
from dataclasses import dataclass, replace
from time import perf_counter

from probserve.backends.gpu.card_cache import holder_of
from probserve.backends.gpu.dispatch.examples import example_call
from probserve.backends.gpu.evaluation import Slots
from probserve.backends.gpu.kernels import Kernel
from probserve.backends.protocol import Backend, Call, Cancellation

_TIMED_EVALUATIONS = 1 << 21
_REPEATS = 3
_MARGIN = 1.25  # a near tie goes to the CPU, whose timing is the surer
_SECONDS_TO_SORT_AN_OBSERVATION = 2e-8


@dataclass(frozen=True)
class CardLink:
    """What a call on the GPU costs before it computes anything."""

    seconds_a_call: float
    seconds_a_byte: float

    @classmethod
    def measure(cls, gpu: Backend) -> "CardLink":
        kernel = Kernel.of("add", "float32")
        call = example_call(kernel, _TIMED_EVALUATIONS)
        return cls(_seconds(gpu, example_call(kernel, 1)), _seconds(gpu, call) / _bytes_moved(call))

    def seconds(self, call: Call) -> float:
        return self.seconds_a_call + _bytes_moved(call) * self.seconds_a_byte


@dataclass(frozen=True)
class Rates:
    """The seconds that one evaluation of a kernel takes on each device."""

    cpu: float
    gpu: float
    gpu_seconds_a_call: float = 0  # beyond the link's: its further launches and copies

    @classmethod
    def measure(cls, cpu: Backend, gpu: Backend, link: CardLink, kernel: Kernel) -> "Rates":
        def beyond_link(call: Call) -> float:
            kept = replace(call, kept=call.inputs)  # or their transfer's noise would drown the rest
            return _seconds(gpu, kept) - link.seconds(kept)

        small, large = example_call(kernel), example_call(kernel, _TIMED_EVALUATIONS)
        idle, busy = beyond_link(small), beyond_link(large)
        evaluations = math.prod(large.shape)
        rate = max(0, busy - idle) / (evaluations - math.prod(small.shape))
        return cls(_seconds(cpu, large) / evaluations, rate, max(0, idle))


def gpu_wins(call: Call, link: CardLink, rates: Rates) -> bool:
    evaluations = math.prod(call.shape)
    seconds = link.seconds(call) + rates.gpu_seconds_a_call
    if call.groups and holder_of(call.groups.index, call.kept) is None:
        seconds += call.groups.index.size * _SECONDS_TO_SORT_AN_OBSERVATION
    return _MARGIN * (seconds + evaluations * rates.gpu) < evaluations * rates.cpu


def _bytes_moved(call: Call) -> int:
    return Slots(call).moved_bytes(call.shape)


def _seconds(backend: Backend, call: Call) -> float:
    best = math.inf
    for _ in range(_REPEATS):
        started = perf_counter()
        backend.run(call, Cancellation())
        best = min(best, perf_counter() - started)
    return best
