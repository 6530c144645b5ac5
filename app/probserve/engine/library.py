"""The public functions, answered in this process."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from probserve.engine import requests
from probserve.engine.arguments import plan_call
from probserve.engine.factory import library_engine
from probserve.engine.replay import UNKNOWN, Replay, can_replay, signature
from probserve.engine.requests import P, R, Request, described_by
from probserve.errors import InvalidInput

default_engine = functools.cache(library_engine)


@dataclass(slots=True)
class _History:
    is_repeat: bool = False
    replay: Replay[Any] | None = None


@functools.lru_cache(256)
def _history_of(*_signature: object) -> _History:
    return _History()


def _in_process(describe: Callable[P, Request[R]]) -> Callable[P, R]:
    positional = list(inspect.signature(describe).parameters)

    def function(*args: P.args, **kwargs: P.kwargs) -> R:
        engine, values = default_engine(), (*args, *kwargs.values())
        kinds = signature(values)
        history = _history_of(engine, describe, tuple(kwargs), *kinds)
        answer: R | None = history.replay(values) if history.replay else None
        if answer:
            return answer

        request = describe(*args, **kwargs)
        plan = plan_call(request.operation, request.tensors, request.options)
        if plan.options.keep:
            raise InvalidInput("Only a server keeps tensors. Use probserve.Client.", field="keep")
        result = engine.run(plan)

        # Preparing costs as much as planning, so it waits for a repeat.
        is_worth_it = history.is_repeat and UNKNOWN not in kinds and can_replay(plan)
        if is_worth_it and (cpu := engine.backend_to_prepare(plan)):
            names = positional[: len(args)] + list(kwargs)
            history.replay = Replay(request.result_class, names, plan, cpu)
        history.is_repeat = True
        return request.result(result.tensors, result.fields)

    return described_by(describe, function)


pdf = _in_process(requests.pdf)
pdf_grad = _in_process(requests.pdf_grad)
elementwise = _in_process(requests.elementwise)
elementwise_grad = _in_process(requests.elementwise_grad)
loglik = _in_process(requests.loglik)
fit = _in_process(requests.fit)
