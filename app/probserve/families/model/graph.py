"""The nodes that a model comes to. A node that is asked for twice is made once."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from probserve.backends.protocol import ABSENT, Kernel, Kind
from probserve.families.model.syntax import too_deep
from probserve.operators import OPERATORS

Operand: TypeAlias = "Node | float"
_READ = (Kind.NUMBER, Kind.DATUM, Kind.STORED, Kind.SUM)
_FLAT = {"Equal", "NotEqual", "Greater", "GreaterEqual", "Lesser", "LesserEqual"}
_FLAT |= {"LogicalAnd", "LogicalOr", "LogicalXor"}
_CHEAP = (*_FLAT, "Add", "Sub", "Mul", "Div", "Maximum", "Minimum", "Abs", "Where")


@dataclass(eq=False, slots=True)
class Node:
    """A scalar or a vector. Its operators make more nodes, and its comparisons give 1 or 0."""

    graph: "Graph"
    number: int  # above those of all that it needs
    kind: Kind
    # A number, the name of data, a kernel, or where it lies in the parameters or in its source.
    detail: Hashable
    inputs: Sequence["Node | None"]  # each is a scalar, or of its own length
    source: "Node | None"  # a vector of which it needs the whole
    length: int
    varies: bool  # with the parameters
    has_gradient: bool
    is_costly: bool  # to compute it takes longer than to read it
    level: int  # how many stages must end before it can be had

    @property
    def is_computed_scalar(self) -> bool:
        return self.length == ABSENT and self.kind not in _READ

    def apply(self, name: str, *others: Operand) -> "Node":
        return self.graph.apply(name, self, *others)

    def where(self, yes: Operand, no: Operand) -> "Node":
        return self.apply("where", yes, no)

    def equals(self, other: Operand) -> "Node":
        return self.apply("equal", other)

    def is_nan(self) -> "Node":
        return self.apply("not_equal", self)

    def floor(self) -> "Node":
        return (self.apply("abs") < math.inf).where(self - self.apply("mod", 1), self)

    def __add__(self, other: Operand) -> "Node":
        return self.apply("add", other)

    def __sub__(self, other: Operand) -> "Node":
        return self.apply("sub", other)

    def __rsub__(self, other: float) -> "Node":
        return self.graph.apply("sub", other, self)

    def __mul__(self, other: Operand) -> "Node":
        return self.apply("mul", other)

    def __neg__(self) -> "Node":
        return self * -1

    def __lt__(self, other: Operand) -> "Node":
        return self.apply("lesser", other)

    def __gt__(self, other: Operand) -> "Node":
        return self.apply("greater", other)

    def __and__(self, other: "Node") -> "Node":
        return self.apply("logical_and", other)

    def __or__(self, other: "Node") -> "Node":
        return self.apply("logical_or", other)


class Graph:
    def __init__(self, most_nodes: int) -> None:
        self._nodes: dict[Hashable, Node] = {}
        self._room = most_nodes  # laws within laws multiply each other's nodes

    def node(
        self,
        kind: Kind,
        detail: Hashable,
        inputs: Sequence[Node | None] = (),
        source: Node | None = None,
        length: int = ABSENT,
    ) -> Node:
        """Its length is that of any vector among its inputs, if there is one."""
        self._room -= 1
        if self._room < 0:
            raise too_deep()
        key = kind, repr(detail) if kind is Kind.NUMBER else detail, *inputs, source, length
        if key in self._nodes:
            return self._nodes[key]
        given = [each for each in inputs if each]
        length = max([length, *(each.length for each in given)])
        levels = [each.level + (each.is_computed_scalar and length != ABSENT) for each in given]
        is_parameter, needed = kind is Kind.STORED and not source, [*given, *filter(None, [source])]
        if source:
            levels.append(source.level + (source.kind is not Kind.STORED or kind is Kind.SUM))
        struct = detail.struct if isinstance(detail, Kernel) else ""
        is_cheap = kind in (Kind.NUMBER, Kind.DATUM) or struct in _CHEAP
        is_flat = kind is Kind.GAPS or struct in _FLAT
        node = self._nodes[key] = Node(
            *(self, len(self._nodes), kind, detail, inputs, source, length),
            varies=is_parameter or any(each.varies for each in needed),
            has_gradient=is_parameter or (not is_flat and any(e.has_gradient for e in needed)),
            is_costly=not is_cheap or any(each.is_costly for each in needed),
            level=max(levels, default=0),
        )
        return node

    def constant(self, number: Operand) -> Node:
        return number if isinstance(number, Node) else self.node(Kind.NUMBER, float(number))

    def apply(self, name: str, *operands: Operand) -> Node:
        """An operator, or a function of kernels/cpu/model/functions.h."""
        if name in OPERATORS:
            kernel = Kernel("operator", OPERATORS[name].formula.struct)
        else:
            kernel = Kernel("function", "".join(map(str.capitalize, name.split("_"))))
        return self.node(Kind.APPLY, kernel, [*map(self.constant, operands)])


def either(*masks: Node | None) -> Node | None:
    """1 where any of them is. None stands for a mask that is never 1."""
    return joined("logical_or", *dict.fromkeys(masks))


def joined(operator: str, *nodes: Node | None) -> Node | None:
    """Those that are given, from the left."""
    found = None
    for each in filter(None, nodes):
        found = found.apply(operator, each) if found else each
    return found


def in_order(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda each: each.number)
