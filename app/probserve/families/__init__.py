"""The families of operations, and every operation that they make."""

from probserve.distributions import DISTRIBUTIONS
from probserve.engine.family import Family
from probserve.engine.operation import Operation
from probserve.errors import unknown_name
from probserve.families.density import Density
from probserve.families.elementwise import Elementwise
from probserve.families.fit import Fit
from probserve.families.likelihood import Likelihood
from probserve.operators import OPERATORS

FAMILIES: tuple[Family, ...] = (Density(), Likelihood(), Fit(), Elementwise())

_BY_SUBJECT = {
    (family.name, each.subject, each.with_gradients): each
    for family in FAMILIES
    for each in family.operations()
}
_SUBJECTS = [*DISTRIBUTIONS, *OPERATORS]
_IN_ORDER = sorted(_BY_SUBJECT.values(), key=lambda each: _SUBJECTS.index(each.subject))
OPERATIONS = {each.name: each for each in _IN_ORDER}


def operations_of(family: str) -> list[Operation]:
    return [each for key, each in _BY_SUBJECT.items() if key[0] == family]


def find_operation(family: str, subject: str, *, with_gradients: bool = False) -> Operation:
    operation = _BY_SUBJECT.get((family, str(subject), with_gradients))
    if operation is None:
        known = operations_of(family)
        raise unknown_name(known[0].family.subject_kind, subject, (each.subject for each in known))
    return operation


def find_model(name: str) -> Operation:
    if name not in OPERATIONS:
        raise unknown_name("model", name, OPERATIONS)
    return OPERATIONS[name]
