"""From an expression's tree to its value, with every name and length checked."""

import ast
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from probserve.backends.protocol import ABSENT, SPLIT, Kind
from probserve.distributions import DISTRIBUTIONS
from probserve.errors import clipped, nearest
from probserve.families.model.graph import Graph, Node, either
from probserve.families.model.syntax import LEVELS, Source, levels_key, mistake, number_in
from probserve.families.model.values import Scaled, Value, applied, constant_in
from probserve.fields import Domain
from probserve.operators import OPERATORS
from probserve.tensors import Shape

COMBINATIONS = {"mixture": ("w", "A", "B"), "zero_inflated": ("p", "A"), "hurdle": ("p", "A")}
_MONOTONE = ("exp", "expm1", "log", "log1p", "sqrt", "sigmoid", "softplus")
_ARITY = dict.fromkeys((*_MONOTONE, "abs", "tanh", "sin", "cos", "sum", "len", LEVELS), 1)
_ARITY |= dict.fromkeys(OPERATORS, 2) | {"where": 3}
_FOREIGN = {"ifelse": "where", "pow": "power", "max": "maximum", "min": "minimum", "ln": "log"}
_FOREIGN |= dict.fromkeys(("inv_logit", "invlogit", "expit", "plogis", "logistic"), "sigmoid")
_SYMBOLS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Mod: "mod"},
    **{ast.Pow: "power", ast.Eq: "equal", ast.NotEq: "not_equal", ast.Gt: "greater"},
    **{ast.GtE: "greater_equal", ast.Lt: "lesser", ast.LtE: "lesser_equal"},
}
_SPARE_NODES, _NODES_A_TREE = 5000, 5
_COLUMNS_AN_OPERATION = 8


class Check(NamedTuple):
    """Data that are refused."""

    is_bad: Node
    line: int
    complaint: str
    name: str  # of the data, unless it is computed


class Parameter(NamedTuple):
    shape: Shape
    place: slice  # among all the numbers
    domain: Domain


def outside(domain: Domain, x: Node) -> Node:
    lowest, highest = domain.ends()
    is_outside = (x < lowest) | (x > highest)
    return is_outside | (x.apply("mod", 1) > 0) if domain.is_whole else is_outside


class Expressions:
    """`rows` is the length of the data that groups split, if there are groups."""

    def __init__(self, source: Source, shapes: Mapping[str, Shape], rows: int | None) -> None:
        self._source, self._shapes, self.rows = source, shapes, rows
        self.graph = Graph(_SPARE_NODES + _NODES_A_TREE * len(source.trees))
        self.names: dict[str, Value] = {}
        self.parameters: dict[str, Parameter] = {}
        self.checks: dict[Node, Check] = {}
        self.operations: Counter[int] = Counter()  # by their length
        self.is_rugged = False  # whether the likelihood may well have several maxima
        self.is_mixture = False
        # If it is a dict, a mixture's part follows from its sample's rank, which is such a datum.
        self.ranked: dict[str, Node] | None = None
        self.size = 0
        for name, (_, _, tree, low, high) in source.parameters.items():
            shape = () if tree is None else (self._declared_length(tree),)
            node = self.graph.node(Kind.STORED, self.size, length=shape[0] if shape else ABSENT)
            self.names[name] = Value(node, origin=name * bool(shape), parameter=name)
            place = slice(self.size, self.size + math.prod(shape))
            self.parameters[name] = Parameter(shape, place, Domain("", low, high))
            self.size = place.stop

    def value(self, tree: ast.expr) -> Value:
        if (number := number_in(tree)) is not None:
            return self._constant(number)
        match tree:
            case ast.Name(name):
                return self.names.get(name) or self._datum(tree, name)
            case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
                factor = self._constant(-1 if isinstance(sign, ast.USub) else 1)
                return self.apply(tree, "mul", self.value(operand), factor)
            case ast.BinOp(matrix, ast.MatMult(), vector):
                return self._product(matrix, self.value(vector))
            case ast.BinOp():
                return self._chain(tree)
            case ast.Compare(left, signs, others):
                values = [*map(self.value, (left, *others))]
                pairs = zip(signs, values, values[1:], strict=False)
                tests = (self.apply(tree, _SYMBOLS[type(sign)], a, b) for sign, a, b in pairs)
                return reduce(lambda a, b: self.apply(tree, "logical_and", a, b), tests)
            case ast.Subscript(vector, index):
                return self._chosen(tree, self.value(vector), self.value(index))
            case ast.Call(ast.Name(name), arguments, keywords):
                return self._call(tree, name, arguments, bool(keywords))
        raise mistake(tree, "This is no scalar or vector. A list of numbers belongs in data.")

    def apply(self, tree: ast.expr, name: str, *values: Value) -> Value:
        self.operations[self.length_of(tree, values)] += 1
        varying = [each.node.varies for each in values]
        is_linear = name in ("add", "sub") or (name in ("mul", "div") and not varying[-1])
        is_linear |= name == "mul" and not varying[0]
        self.is_rugged |= any(varying) and not (is_linear or name in _MONOTONE)
        return applied(name, *values)

    def length_of(self, tree: ast.expr, values: Sequence[Value]) -> int:
        """That which they share, but for the scalars."""
        first, *others = [each for each in values if each.node.length != ABSENT] or values
        for other in others:
            if other.node.length != first.node.length:
                advice = (
                    "Only a scalar, of shape [], stretches. To spread u over rows, write u[index]."
                )
                both = f"{self._described(first)}, but {self._described(other)}"
                raise mistake(tree, f"{both}. {advice}")
        return first.node.length

    def check(self, tree: ast.expr, is_bad: Node, complaint: str, value: Value) -> None:
        blamed = str(value.node.detail) if value.node.kind is Kind.DATUM else ""
        self.checks.setdefault(is_bad, Check(is_bad, tree.lineno, complaint, blamed))

    def _described(self, value: Value) -> str:
        name, length = clipped(value.origin), value.node.length
        if length == SPLIT:
            return f"{name} has length {self.rows} and so is split among the groups"
        return f"{name} has length {length}"

    def _constant(self, number: float) -> Value:
        return Value(self.graph.constant(number))

    def _length(self, shape: Shape) -> int:
        return ABSENT if not shape else SPLIT if shape[0] == self.rows else shape[0]

    def _shape(self, tree: ast.expr, name: str) -> Shape:
        if name not in self._shapes:
            line = self._source.assigned[name]
            raise mistake(tree, f"{clipped(name)} is used before it is assigned, on line {line}.")
        return self._shapes[name]

    def _datum(self, tree: ast.expr, name: str) -> Value:
        if len(shape := self._shape(tree, name)) > 1:
            advice = "A matrix stands only left of @, as in w * (X @ b). A vector is a flat list."
            raise mistake(
                tree, f"{clipped(name)} has the shape {list(shape)}. {advice}", clipped(name)
            )
        node = self.graph.node(Kind.DATUM, name, length=self._length(shape))
        return Value(node, node.is_nan(), name * bool(shape))

    def _chain(self, tree: ast.expr) -> Value:
        """A long sum leans left, and is no reason to recurse."""
        links = []
        while isinstance(tree, ast.BinOp) and not isinstance(tree.op, ast.MatMult):
            links.append(tree)
            tree = tree.left
        value = self.value(tree)
        for link in reversed(links):
            value = self.apply(link.right, _SYMBOLS[type(link.op)], value, self.value(link.right))
        return value

    def _product(self, tree: ast.expr, vector: Value) -> Value:
        name = tree.id if isinstance(tree, ast.Name) and tree.id not in self.names else ""
        if not name or len(shape := self._shape(tree, name)) != 2:
            advice = "Write w * (X @ b) with brackets, and sum(a * b) for two vectors."
            raise mistake(tree, f"Only the name of a matrix in data may stand left of @. {advice}")
        if vector.node.length != shape[1]:
            other = self._described(vector) if vector.origin else "a scalar stands right of @"
            columns = f"{clipped(name)} has {shape[1]} columns"
            raise mistake(tree, f"{columns}, but {other}. It needs a vector of length {shape[1]}.")
        node = self.graph.node(Kind.PRODUCT, name, (), vector.node, self._length(shape))
        self.operations[node.length] += 1 + shape[1] // _COLUMNS_AN_OPERATION
        return Value(node, self.graph.node(Kind.GAPS, name, [node]), name)

    def _chosen(self, tree: ast.expr, vector: Value, index: Value) -> Value:
        size, name = vector.node.length, clipped(vector.origin)
        if size in (ABSENT, SPLIT):
            what = "This is a scalar" if size == ABSENT else self._described(vector)
            raise mistake(tree, f"{what}, so it takes no index. Declare a vector as `b[4]`.")
        if index.node.varies:
            raise mistake(tree, "An index must be a number or data, and this rests on a parameter.")
        complaint = f"An index of {name} must be a whole number from 0 to {size - 1}"
        positions = Domain("", 0, size - 1, includes_low=True, includes_high=True, is_whole=True)
        if (position := constant_in(index.node)) is None:
            self.check(tree, outside(positions, index.node), complaint, index)
        elif positions.excludes(position):
            raise mistake(tree, f"{complaint}.")

        def of(whole: Node) -> Node:
            if position is None:
                return self.graph.node(Kind.GATHER, None, [index.node], whole)
            return self.graph.node(Kind.STORED, int(position), (), whole)

        self.operations[index.node.length] += 1
        exponent = vector.logarithm
        return Value(
            of(vector.node),
            either(index.gaps, vector.gaps and of(vector.gaps)),
            index.origin,
            vector.parameter,
            Scaled(None, of(exponent)) if exponent else None,
            vector.logit and of(vector.logit),
        )

    def _call(self, tree: ast.expr, name: str, trees: Sequence[ast.expr], has_names: bool) -> Value:
        if name in DISTRIBUTIONS or name in COMBINATIONS:
            raise mistake(tree, f"{name} is a distribution, and stands only right of ~.")
        if name not in _ARITY:
            similar = _FOREIGN.get(name) or nearest(name, _ARITY)
            advice = f"The nearest is '{similar}'" if similar else f"There are: {', '.join(_ARITY)}"
            raise mistake(tree, f"There is no function '{clipped(name)}'. {advice}.")
        if len(trees) != _ARITY[name] or has_names:
            count = ("one argument", "two arguments", "three arguments")[_ARITY[name] - 1]
            raise mistake(tree, f"{name} takes {count}, by position.")
        if name in ("len", LEVELS):
            if (length := self._measured(tree, name, trees[0])) != SPLIT:
                return self._constant(length)
            ones = self.graph.node(Kind.NUMBER, 1.0, length=SPLIT)
            return Value(self.graph.node(Kind.SUM, None, (), ones))
        values = [*map(self.value, trees)]
        if name != "sum":
            return self.apply(tree, OPERATORS[name].name if name in OPERATORS else name, *values)
        self.operations[length := values[0].node.length] += 1
        summed = values[0].node
        return Value(summed if length == ABSENT else self.graph.node(Kind.SUM, None, (), summed))

    def _measured(self, tree: ast.expr, function: str, of: ast.expr) -> int:
        name = of.id if isinstance(of, ast.Name) else ""
        if function == LEVELS:
            if levels_key(name) not in self._shapes:
                advice = "Here, write their number, or len() of a vector that has one for each."
                raise mistake(tree, f"{LEVELS}() counts the labels in a table's column. {advice}")
            return self._shapes[levels_key(name)][0]
        length = self._length(self._shapes.get(name, ()))
        if (length := self.names[name].node.length if name in self.names else length) == ABSENT:
            raise mistake(tree, "len() takes the name of a vector in data.")
        return length

    def _declared_length(self, tree: ast.expr) -> int:
        match tree:
            case ast.Constant(float(number)) if number.is_integer() and 0 < number < 2**40:
                return int(number)
            case ast.Call(ast.Name("len" | "levels" as function), [of], []):
                if (length := self._measured(tree, function, of)) == SPLIT:
                    raise mistake(tree, "The groups split that vector, so it has no one length.")
                return length
        raise mistake(tree, "A vector's length is a whole number above 0, or len(name) of data.")
