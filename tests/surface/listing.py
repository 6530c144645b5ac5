"""Lists the public surface, one fact a line.

After a release, record it: `python -m tests.surface.listing > tests/surface/released.txt`.
"""

import asyncio
import dataclasses
import importlib
import inspect
import re
import sys
from pathlib import Path
from unittest import mock

import httpx
import typer

import probserve
from probserve import tables
from probserve.cli import app
from probserve.server import create_app

SETTINGS = Path(__file__).parents[2] / "docs" / "settings.md"  # test_manual.py ties it to the code


def public_functions():
    stand_in = mock.MagicMock()  # the frameworks are optional, and only signatures are read
    stand_in.autograd.Function = object
    modules = dict.fromkeys(
        ("torch", "jax", "jax.numpy", "jax.extend.core", "jax.interpreters"), stand_in
    )
    for framework in ("torch", "jax"):
        with mock.patch.dict(sys.modules, modules), mock.patch.dict(vars(probserve)):
            sys.modules.pop(f"probserve.{framework}", None)
            autograd = importlib.import_module(f"probserve.{framework}")
        yield from ((f"{framework}.{name}", getattr(autograd, name)) for name in autograd.__all__)
    yield from ((f"tables.{name}", getattr(tables, name)) for name in tables.__all__)
    yield "server.create_app", create_app
    for name in probserve.__all__:
        member = getattr(probserve, name)
        if inspect.isfunction(member):
            yield name, member
        elif not issubclass(member, Exception):
            for key, method in inspect.getmembers(member, inspect.isfunction):
                if key == "__init__" or not key.startswith("_"):
                    yield f"{name}.{key}", method


def _python():
    for name in probserve.__all__:
        for base in getattr(getattr(probserve, name), "__mro__", ()):
            if base.__name__ in (*probserve.__all__, "ValueError"):
                yield f"class {name} is {base.__name__}"
    for name, function in public_functions():
        signature = inspect.signature(function)
        parameters = signature.parameters.values()
        stars = {inspect.Parameter.VAR_KEYWORD: "**"}
        in_order = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
        needed = [p.name for p in parameters if p.default is p.empty and p.kind not in stars]
        yield f"function {name} needs ({', '.join(needed)})"
        yield f"function {name} takes by position: {' '.join(in_order)}"
        shown = (
            f"**{p.name}" if p.kind in stars else f"{p.name}={p.default!r}"
            for p in parameters
            if p.name not in needed
        )
        yield f"function {name} accepts: {' '.join(shown)}"
        if dataclasses.is_dataclass(result := signature.return_annotation):
            names = (field.name for field in dataclasses.fields(result))
            yield f"function {name} returns: {' '.join(names)}"


def _commands():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"command {name} has: {' '.join(o for each in command.params for o in each.opts)}"


def _settings():
    for name, default in re.findall(
        r"^\| `(PROBSERVE_\w+)`[ †]+\| (?:`(.*?)`)?", SETTINGS.read_text(), re.MULTILINE
    ):
        yield f"setting {name}={default}"


def _fields(schema, schemas, prefix=""):
    """Dotted names, with a ! after those that are required."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        schema = {} if name.startswith("Tensor") else schemas[name]
    for name, member in schema.get("items", schema).get("properties", {}).items():
        yield prefix + name + "!" * (name in schema.get("items", schema).get("required", ()))
        yield from _fields(member, schemas, f"{prefix}{name}.")


def _http():
    async def fetch():
        transport = httpx.ASGITransport(service)
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
            return (await client.get("/openapi.json")).json()

    with mock.patch.dict("os.environ", PROBSERVE_REQUEST_LOG="false"):
        service = create_app()
    yield from (f"route {each.path_format}" for each in service.routes)
    document = asyncio.run(fetch())
    schemas = document["components"]["schemas"]
    for name in ("Tensor", "TensorInput", "Problem"):
        yield f"schema {name} has: {' '.join(_fields(schemas[name], schemas))}"
    for path, methods in document["paths"].items():
        for method, each in methods.items():
            reply = each["responses"]["200"]
            takes = [parameter["name"] for parameter in each.get("parameters", ())]
            gives = list(reply.get("headers", ()))
            for names, body in ((takes, each.get("requestBody", {})), (gives, reply)):
                for content in body.get("content", {}).values():
                    names += _fields(content["schema"], schemas)
            words = [*(f">{name}" for name in takes), *(f"<{name}" for name in gives)]
            yield f"{method} {path} {each['operationId']}: {' '.join(words)}"


def surface():
    """A list after a colon may grow in a later release. The rest of each line may not change."""
    return [line.rstrip() for part in (_python, _commands, _settings, _http) for line in part()]


if __name__ == "__main__":
    print(*surface(), sep="\n")
