"""What may stand in one factor of a formula, such as `np.log(dose + 1)` or `C(plan)`.

Python's parser only gives the tree. Anything in it that is not listed here is refused.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from probserve.errors import InvalidInput, clipped
from probserve.tables.request import FORMULA
from probserve.tables.sources.table import Use

FUNCTIONS: dict[str, Any] = {
    prefix + name: getattr(np, name)
    for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")
    for prefix in ("", "np.")
} | {"I": np.positive}
OPERATORS: dict[type, Any] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide},
    **{ast.Pow: np.power, ast.FloorDiv: np.floor_divide, ast.Mod: np.mod},
    **{ast.UAdd: np.positive, ast.USub: np.negative},
    **{ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.Lt: np.less, ast.LtE: np.less_equal},
    **{ast.Gt: np.greater, ast.GtE: np.greater_equal},
}
_BOUNDS = ("lower_bound", "upper_bound")
# formulaic's own, which learn from the whole column, and the settings that each takes.
SCALINGS = {"center": (), "scale": ("center", "scale", "ddof")}
CUBIC = ("cr", "cs", "cc")
BASES = {
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "include_intercept", *_BOUNDS, "extrapolation"),
    **dict.fromkeys(CUBIC, ("df", "knots", *_BOUNDS, "constraints", "extrapolation")),
}
LEVELS, OFFSET = "C", "offset"
_TREATMENTS = ("Treatment", "contr.treatment")
_WORDS = {"True": True, "TRUE": True, "False": False, "FALSE": False, "None": None}
_STRING = "|".join(rf"{quote}(?:[^{quote}\\]|\\.)*+{quote}" for quote in "\"'")
_TOKEN = re.compile(rf"(?P<kept>{_STRING}|\.?\d[\w.]*)|`[^`]*`|[^\W\d][\w.]*|\^")
_STAND_IN = re.compile(rf"{_STRING}|_\d+_")


@dataclass(frozen=True)
class Transform:
    name: str
    argument: "Node"
    settings: dict[str, Any]
    text: str  # by which what it learns is kept


@dataclass(frozen=True)
class Variable:
    name: str
    use: Use


@dataclass(frozen=True)
class Applied:
    function: Any
    arguments: tuple["Node", ...]


Node = float | str | Variable | Applied | Transform  # text only follows a Variable in == or !=


@dataclass(eq=False)
class ColumnExpression:
    text: str  # as its terms are named
    root: Node
    wrapper: str | None = None  # LEVELS or OFFSET
    levels: list[Any] | None = None
    reference: Any = None

    @property
    def is_basis(self) -> bool:
        return isinstance(self.root, Transform) and self.root.name in BASES

    @property
    def transforms(self) -> list[Transform]:
        return [node for node in nodes_in(self.root) if isinstance(node, Transform)]

    @property
    def calculations(self) -> list[Node]:
        """The largest parts that a row's own values decide, and which may be NaN."""
        parts = [self.root, *(each.argument for each in self.transforms)]
        applied = (part for part in parts if isinstance(part, Applied))
        return [each for each in applied if Transform not in map(type, nodes_in(each))]


def nodes_in(node: Node) -> Iterator[Node]:
    yield node
    match node:
        case Applied(_, arguments):
            for each in arguments:
                yield from nodes_in(each)
        case Transform(_, inner, _, _):
            yield from nodes_in(inner)


def variables_in(expressions: Iterable[ColumnExpression]) -> list[Variable]:
    nodes = (node for each in expressions for node in nodes_in(each.root))
    return list(dict.fromkeys(node for node in nodes if isinstance(node, Variable)))


def refusal(complaint: str) -> InvalidInput:
    return InvalidInput(f"The formula {complaint}.", field=FORMULA)


def column_named(name: str) -> ColumnExpression:
    return ColumnExpression(name, Variable(name, Use.EITHER))


def parse(code: str) -> ColumnExpression:
    try:
        return _Parser(code).expression()
    except InvalidInput:
        raise
    except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError):
        raise refusal(f"cannot be used: '{clipped(code)}' is not a valid term") from None


class _Parser:
    def __init__(self, code: str) -> None:
        # Python is shown no name, since Sepal.Length, `my age` and yield would be none to it.
        self._names: dict[str, str] = {}
        self._tree = ast.parse(_TOKEN.sub(self._stand_in, code).strip(), mode="eval").body
        self._spellings = {stand_in: name for name, stand_in in self._names.items()}

    def _stand_in(self, token: re.Match[str]) -> str:
        if token[0] == "^":
            return "**"
        return token["kept"] or self._names.setdefault(token[0], f"_{len(self._names)}_")

    def _text(self, node: ast.AST) -> str:
        return _STAND_IN.sub(lambda each: self._spellings.get(each[0], each[0]), ast.unparse(node))

    def expression(self) -> ColumnExpression:
        tree, text = self._tree, self._text(self._tree)
        name = self._text(tree.func) if isinstance(tree, ast.Call) else None
        if not isinstance(tree, ast.Call) or name not in (LEVELS, OFFSET, *BASES):
            return ColumnExpression(text, self._node(tree))
        if name in BASES:
            return ColumnExpression(text, self._transform(name, tree))
        if name == OFFSET:
            return ColumnExpression(text, self._node(self._arguments(tree)[0]), OFFSET)
        inner, given = self._arguments(tree, "contrasts", "levels", "reference")
        root = self._node(inner)
        root = Variable(root.name, Use.LEVELS) if isinstance(root, Variable) else root
        levels = self._constant(given["levels"]) if "levels" in given else None
        if not isinstance(levels, list | None):
            raise refusal(f"needs a list as the levels in {clipped(text)}")
        contrasts = given.get("contrasts")
        reference = given.get("reference") or (contrasts and self._reference(contrasts))
        return ColumnExpression(text, root, LEVELS, levels, reference and self._constant(reference))

    def _reference(self, contrasts: ast.expr) -> ast.expr | None:
        match contrasts:
            case ast.Name() as name if self._text(name) in _TREATMENTS:
                return None
            case ast.Call(name, given, named) if self._text(name) in _TREATMENTS:
                values = [*given, *(each.value for each in named)]
                if len(values) <= 1:
                    return values[0] if values else None
        raise self._unknown(contrasts)

    def _node(self, node: ast.expr) -> Node:
        match node:
            case ast.Constant(int() | float() as number):
                return float(number)
            case ast.Name() if isinstance(word := _WORDS.get(self._text(node)), bool):
                return float(word)
            case ast.Name():
                return Variable(self._text(node).strip("`"), Use.NUMBERS)
            case ast.UnaryOp(operator, operand) if type(operator) in OPERATORS:
                return Applied(OPERATORS[type(operator)], (self._node(operand),))
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                return Applied(OPERATORS[type(operator)], (self._node(left), self._node(right)))
            case ast.Compare(left, [operator], [right]) if type(operator) in OPERATORS:
                return self._comparison(left, operator, right)
            case ast.Compare(left, [first, second], [middle, right]):  # 1 < x < 2
                pairs = ast.Compare(left, [first], [middle]), ast.Compare(middle, [second], [right])
                if isinstance(middle, ast.Name):  # anything larger would double at each nesting
                    return Applied(np.logical_and, tuple(map(self._node, pairs)))
            case ast.Call(function) if (name := self._text(function)) in FUNCTIONS:
                return Applied(FUNCTIONS[name], (self._node(self._arguments(node)[0]),))
            case ast.Call(function) if (name := self._text(function)) in SCALINGS:
                return self._transform(name, node)
        raise self._unknown(node)

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Node:
        for name, other in ((left, right), (right, left)):
            match name, operator, other:
                case ast.Name(), ast.Eq() | ast.NotEq(), ast.Constant(str() as text):
                    column = Variable(self._text(name).strip("`"), Use.LEVELS)
                    return Applied(OPERATORS[type(operator)], (column, text))
        return Applied(OPERATORS[type(operator)], (self._node(left), self._node(right)))

    def _transform(self, name: str, call: ast.Call) -> Transform:
        inner, given = self._arguments(call, *(SCALINGS | BASES)[name])
        settings = {key: self._constant(value) for key, value in given.items()}
        return Transform(name, self._node(inner), settings, self._text(call))

    def _arguments(self, call: ast.Call, *keys: str) -> tuple[ast.expr, dict[str, ast.expr]]:
        """The first, and the others by their keys."""
        given = dict(zip(keys, call.args[1:], strict=False))
        named = {self._text(ast.Name(each.arg or "")): each.value for each in call.keywords}
        if not 0 < len(call.args) <= 1 + len(keys) or named.keys() - (keys - given.keys()):
            settings = f", then any of {', '.join(keys)}" if keys else ""
            raise refusal(f"has {clipped(self._text(call))}, which takes one value{settings}")
        return call.args[0], given | named

    def _constant(self, node: ast.expr) -> Any:
        match node:
            case ast.List(items) | ast.Tuple(items):
                return [self._constant(each) for each in items]
            case ast.Name() if self._text(node) in _WORDS:
                return _WORDS[self._text(node)]
            case ast.Constant(int() | float() | str() as value):
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
                return -value
        return _folded(self._node(node), self._text(node))

    def _unknown(self, node: ast.expr) -> InvalidInput:
        known = {*FUNCTIONS, *SCALINGS}
        calls = (each.func for each in ast.walk(node) if isinstance(each, ast.Call))
        names = (self._text(each) for each in calls if isinstance(each, ast.Name))
        name = next((each for each in names if each not in known), self._text(node))
        if name in (LEVELS, OFFSET, *BASES):
            return refusal(f"has {name}() inside another function, but it must stand alone")
        return refusal(
            f"has '{clipped(name)}', which it does not support. Compute that as a column first"
        )


@np.errstate(all="ignore")
def _folded(node: Node, text: str) -> int | float:
    if isinstance(node, Applied):
        node = float(node.function(*(float(_folded(each, text)) for each in node.arguments)))
    if not isinstance(node, float):
        raise refusal(f"has '{clipped(text)}' where a constant must be")
    return int(node) if node.is_integer() else node
