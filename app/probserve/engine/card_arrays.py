"""Finding which card a caller's CuPy arrays are on, and moving arrays to and from it."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from probserve.errors import InvalidInput
from probserve.tensors import Array, Shape, is_on_card


def card_of(arrays: Mapping[str, Any]) -> int | None:
    """The index of the card that the arrays are on, or None if all are on the host."""
    if "cupy" not in sys.modules:
        return None
    cards: dict[str, int] = {name: a.device.id for name, a in arrays.items() if is_on_card(a)}
    first = next(iter(cards), None)
    for name, card in cards.items():
        if first and card != cards[first]:
            detail = f"{name} is on card {card}, but {first} is on card {cards[first]}."
            raise InvalidInput(detail, field=name)
    return cards[first] if first else None


def stretched(array: Array, shape: Shape) -> Array:
    """A view, on the host or on a card."""
    module = sys.modules["cupy"] if is_on_card(array) else np
    view: Array = module.broadcast_to(array, shape)
    return view


def on_host(arrays: Mapping[str, Any]) -> dict[str, Array]:
    return {name: a.get() if is_on_card(a) else a for name, a in arrays.items()}


def on_card(tensors: dict[str, Array], card: int) -> dict[str, Array]:
    cupy = sys.modules["cupy"]
    with cupy.cuda.Device(card):
        # CuPy would not copy an array of rank 0, but fill it: by a kernel, or with +0 for -0.
        return {name: cupy.asarray(a.reshape(-1)).reshape(a.shape) for name, a in tensors.items()}
