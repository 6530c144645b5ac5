"""The public functions, answered in this process."""

import functools
from collections.abc import Callable

from probserve.engine import requests
from probserve.engine.arguments import plan_call
from probserve.engine.factory import library_engine
from probserve.engine.requests import P, R, Request, described_by
from probserve.errors import InvalidInput

default_engine = functools.cache(library_engine)


def _in_process(describe: Callable[P, Request[R]]) -> Callable[P, R]:
    def function(*args: P.args, **kwargs: P.kwargs) -> R:
        request = describe(*args, **kwargs)
        plan = plan_call(request.operation, request.tensors, request.options)
        if plan.options.keep:
            raise InvalidInput("Only a server keeps tensors. Use probserve.Client.", field="keep")
        result = default_engine().run(plan)
        return request.result(result.tensors, result.fields)

    return described_by(describe, function)


pdf = _in_process(requests.pdf)
pdf_grad = _in_process(requests.pdf_grad)
elementwise = _in_process(requests.elementwise)
elementwise_grad = _in_process(requests.elementwise_grad)
loglik = _in_process(requests.loglik)
fit = _in_process(requests.fit)
