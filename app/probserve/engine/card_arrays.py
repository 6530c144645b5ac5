"""Plans whose arrays are CuPy's. They are converted, checked and computed on where they lie."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from probserve.backends.gpu.backend import CudaBackend
from probserve.backends.gpu.resident import BadElement, Resident
from probserve.backends.protocol import Outputs
from probserve.engine import calls
from probserve.engine.domains import admitted
from probserve.engine.plan import Plan
from probserve.errors import InvalidInput
from probserve.tensors import Array, is_on_card


def card_of(plan: Plan) -> int | None:
    """The index of the card that its arrays are on. None if all are on the host."""
    if "cupy" not in sys.modules:
        return None
    arrays: Mapping[str, Any] = plan.arrays
    cards: dict[str, int] = {name: a.device.id for name, a in arrays.items() if is_on_card(a)}
    first = next(iter(cards), None)
    for name, card in cards.items():
        if first and card != cards[first]:
            detail = f"{name} is on card {card}, but {first} is on card {cards[first]}."
            raise InvalidInput(detail, field=name)
    return cards[first] if first else None


def run_in_place(backend: CudaBackend, plan: Plan) -> Outputs | None:
    """None if an element is bad. The host's checks can then say which, and why."""
    lined_up = admitted(plan, {name: a for name, a in plan.arrays.items() if not is_on_card(a)})
    with backend.card.current():
        resident = backend.resident()
        for name, array in plan.arrays.items():
            if is_on_card(array):
                cast = array if array.dtype == plan.dtype else resident.convert(array, plan.dtype)
                lined_up[name] = cast.reshape(plan.layout.lined_up[name])
        _check_on_card(resident, plan, lined_up)
        try:
            return resident.run(calls.make_call(plan, lined_up))
        except BadElement:
            return None


def on_host(plan: Plan) -> Plan:
    arrays: Mapping[str, Any] = plan.arrays
    return replace(plan, arrays={n: a.get() if is_on_card(a) else a for n, a in arrays.items()})


def on_card(tensors: dict[str, Array], card: int) -> dict[str, Array]:
    cupy = sys.modules["cupy"]
    with cupy.cuda.Device(card):
        # CuPy would not copy an array of rank 0, but fill it: by a kernel, or with +0 for -0.
        return {name: cupy.asarray(a.reshape(-1)).reshape(a.shape) for name, a in tensors.items()}


def _check_on_card(resident: Resident, plan: Plan, lined_up: dict[str, Array]) -> None:
    for name, array in lined_up.items():
        entry = plan.operation.tensors[name]
        domain = entry.domain if array.dtype.kind == "f" else entry.integer_domain
        if domain and is_on_card(array):
            resident.check_domain(array, domain)
        if entry.exceeds and (is_on_card(array) or is_on_card(lined_up[entry.exceeds])):
            resident.check_exceeds(array, lined_up[entry.exceeds])
