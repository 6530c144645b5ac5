"""What was released is still there, and is documented."""

import inspect
from pathlib import Path

import pytest

import probserve
from probserve.families import OPERATIONS
from tests.surface.listing import public_functions, surface

RELEASED = Path(__file__).with_name("released.txt").read_text().splitlines()


def lost(released, current):
    lists = {head: rest.split() for head, _, rest in (line.partition(":") for line in current)}
    for head, _, rest in (line.partition(":") for line in released):
        before, now = rest.split(), lists.get(head)
        if now is None:
            yield head
        elif head.endswith("by position") and now[: len(before)] != before:
            yield f"{head}, in that order"
        else:
            yield from (f"{head}: {word}" for word in before if word not in now)
            new = (word for word in now if word not in before)
            yield from (f"{head}: {w} is newly required" for w in new if w[0] + w[-1] == ">!")


def test_nothing_that_was_released_is_lost():
    assert list(lost(RELEASED, surface())) == []


@pytest.mark.parametrize(
    ("before", "now", "is_lost"),
    [
        ("post /a a: >x <y", "post /a a: >x >new <y", False),
        ("post /a a: >x <y", "post /a a: >x >new! <y", True),
        ("post /a a: >x <y!", "post /a a: >x <y", True),
        ("setting A=1", "setting A=2", True),
        ("function f takes by position: a b", "function f takes by position: b a", True),
    ],
)
def test_only_additions_pass(before, now, is_lost):
    assert any(lost([before], [now])) == is_lost


def test_every_public_function_documents_every_parameter():
    undocumented = [
        f"{name}({parameter})"
        for name, function in public_functions()
        for parameter in inspect.signature(function).parameters
        if parameter != "self" and f"\n    {parameter}: " not in (inspect.getdoc(function) or "")
    ]
    assert undocumented == []


def test_the_defaults_in_a_signature_are_those_that_apply():
    for each in OPERATIONS.values():
        own = each.name if each.collections else each.family.name + "_grad" * each.with_gradients
        shown = inspect.signature(getattr(probserve, own)).parameters
        for name, default in each.default_options.items():
            default = inspect.Parameter.empty if name == "model" else default
            assert shown[name].default == (None if default == () else default), (each.name, name)
