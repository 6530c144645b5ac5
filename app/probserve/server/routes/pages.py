"""The pages for people: the explorer at /, /compare for their own data, and the reference, /docs.

They name everything by relative address, so they work behind any path prefix.
"""

import math
import sys
from functools import cache, partial

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.staticfiles import StaticFiles

from probserve.distributions import DISTRIBUTIONS
from probserve.distributions.common.distribution import Distribution
from probserve.fields import FINITE, Input
from probserve.server import openapi

_HEADERS = {
    # Swagger UI needs the last two. Nothing comes from another host.
    "content-security-policy": (
        "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'"
    ),
    "cache-control": "no-cache",  # or an upgrade would leave old scripts in browsers
}
_PAGES = ("compare", "docs")
_SLIDER_STEPS = 100


def routes() -> list[Route]:
    # fastapi_offline is here only for its copy of Swagger UI.
    files = StaticFiles(packages=[("probserve.server", "static"), ("fastapi_offline", "static")])

    async def file(request: Request, name: str | None = None) -> Response:
        response = await files.get_response(name or request.path_params["name"], request.scope)
        response.headers.update(_HEADERS)
        return response

    async def catalog(_: Request) -> Response:
        return JSONResponse(list(map(_described, DISTRIBUTIONS.values())), headers=_HEADERS)

    without_replies = cache(partial(openapi.document, None))

    def outline(_: Request) -> Response:
        return JSONResponse(without_replies(), headers=_HEADERS)

    return [
        Route("/", partial(file, name="explorer.html")),
        *(Route(f"/{page}", partial(file, name=f"{page}.html")) for page in _PAGES),
        *(Route(f"/{page}/", partial(_redirect, f"../{page}")) for page in _PAGES),
        Route("/static/distributions.json", catalog),
        Route("/static/outline.json", outline),
        Route("/static/{name:path}", file),
    ]


def _redirect(address: str, _: Request) -> Response:
    return RedirectResponse(address)


def _described(distribution: Distribution) -> dict[str, object]:
    sample, inputs = distribution.sample, distribution.formulas[0].inputs  # with any trials
    return {
        "name": distribution.name,
        "isDiscrete": distribution.is_discrete,
        "hasComponents": distribution.has_components,
        "hasTails": bool(distribution.tails),
        "names": [*(each.name for each in inputs), *distribution.foreign_names],
        "sample": {"meaning": sample.meaning, "example": sample.example},
        "parameters": [
            {"name": each.name, "meaning": each.meaning, "example": each.example} | _slider(each)
            for each in inputs[1:]
        ],
    }


def _slider(parameter: Input) -> dict[str, object]:
    """A range around the example, within the domain. Other values can be typed."""
    domain, middle = parameter.domain or FINITE, max(parameter.example)
    reach = max(4, 3 * abs(middle))
    low, high = max(domain.low, middle - reach), min(domain.high, middle + reach)
    step = max(10 ** round(math.log10((high - low) / _SLIDER_STEPS)), int(domain.is_whole))
    low, high = low + step * bool(domain.excludes(low)), high - step * bool(domain.excludes(high))
    ends = [min(end, sys.float_info.max) for end in domain.ends()]  # JSON has no infinity
    return {"range": {"min": low, "max": high, "step": step}, "domain": ends}
