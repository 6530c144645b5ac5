"""A formula's terms. formulaic parses its operators, and is shown a plain name for each factor."""

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from probserve.errors import Error, clipped
from probserve.tables import extras
from probserve.tables.formula.expressions import (
    OFFSET,
    ColumnExpression,
    column_named,
    parse,
    refusal,
    variables_in,
)

LONGEST = 1 << 16
MOST_COLUMNS = 10_000
_MOST_STEPS = 2_000_000  # terms that the operators handle, in all
_STEPS_A_PRODUCT = 20
_HIGHEST_POWER = 10
_SYMBOLS = re.compile(r"[-+*/:^~|]+")
_NUMBERED = re.compile(r"""(?<![`"'])#\d+""")


class Term(NamedTuple):
    factors: tuple[ColumnExpression, ...]  # the intercept has none
    scale: float


class ModelFormula:
    def __init__(self, text: str, has_header: bool) -> None:
        if len(text) > LONGEST:
            raise refusal(f"is longer than {LONGEST} characters. A . stands for all other columns")
        text = text if has_header else _NUMBERED.sub(r"`\g<0>`", text)
        tokenize = extras.load("formulaic.parser.algos").tokenize
        self._expressions: list[ColumnExpression] = []
        self._places: dict[tuple[str, bool], int] = {}
        with _as_refusal(()):
            self._words = [self._word(token.token, token.kind.value) for token in tokenize(text)]
        self.names = sorted({variable.name for variable in variables_in(self._expressions)})
        self.offsets = [each for each in self._expressions if each.wrapper == OFFSET]
        self.supplies = ["sample", "design", *[OFFSET] * bool(self.offsets)]

    def _word(self, token: str, kind: str) -> str:
        if kind == "operator":
            return token if _SYMBOLS.fullmatch(token) else f"%{token}%"
        if kind not in ("name", "python"):
            return token
        expression = column_named(token) if kind == "name" else parse(token)
        place = self._places.setdefault((expression.text, kind == "name"), len(self._expressions))
        self._expressions[place : place + 1] = [expression]
        return f"_{place}"

    def terms(self, others: Sequence[str]) -> tuple[list[Term], list[Term]]:
        """Those on each side of the ~. `others` are the columns that a . stands for."""
        formulaic, expressions = extras.load("formulaic"), list(self._expressions)
        dot = []
        for name in others if "." in self._words else ():
            dot.append(f"_{self._places.get((name, True), len(expressions))}")
            expressions += [] if (name, True) in self._places else [column_named(name)]
        text, context = " ".join(self._words), {"__formulaic_variables_available__": dot}
        with _as_refusal(expressions):
            _limit_expansion(formulaic.parser.DefaultFormulaParser().get_ast(text), len(dot))
            parsed = formulaic.Formula(text, _context=context)
            sides = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
            if not all(isinstance(side, formulaic.SimpleFormula) for side in sides):
                raise refusal("must have the form response ~ terms")
            left, right = ([_term(each, expressions) for each in side or ()] for side in sides)
        return left, right

    def names_outside_the_dot(self) -> set[str]:
        """The columns in the response and the offsets."""
        left = self._words[: next((at for at, w in enumerate(self._words) if "~" in w), 0)]
        response = [each for place, each in enumerate(self._expressions) if f"_{place}" in left]
        return {variable.name for variable in variables_in([*response, *self.offsets])}


def _term(term: Any, expressions: Sequence[ColumnExpression]) -> Term:
    words = [factor.expr for factor in term.factors]
    scale = math.prod(float(word) for word in words if not word.startswith("_"))
    return Term(tuple(expressions[int(word[1:])] for word in words if word.startswith("_")), scale)


def _limit_expansion(root: Any, dot: int) -> None:
    """Bounds the work of expanding the operators: (a + b)**99 would never end."""
    nodes, sizes, steps = [root], dict[int, int](), 0
    for node in nodes:
        nodes += getattr(node, "args", ())
    for node in reversed(nodes):
        symbol = node.operator.symbol if hasattr(node, "args") else None
        parts = [sizes[id(each)] for each in getattr(node, "args", ())]
        size, cost = {None: 1, ".": dot}.get(symbol, sum(parts)), 1
        if symbol in ("**", "^"):
            power = getattr(node.args[1], "token", "")
            if not (power.isdigit() and 0 < int(power) <= _HIGHEST_POWER):
                raise refusal(f"needs a whole number up to {_HIGHEST_POWER} after {symbol}")
            size, cost = parts[0] ** int(power), _STEPS_A_PRODUCT
        elif symbol in ("*", ":"):
            size, cost = math.prod(parts) + size * (symbol == "*"), _STEPS_A_PRODUCT
        sizes[id(node)], steps = size, steps + size * cost
        if steps > _MOST_STEPS:
            raise refusal("has too many terms")


@contextlib.contextmanager
def _as_refusal(expressions: Sequence[ColumnExpression]) -> Iterator[None]:
    """Puts the factors back in place of the names that formulaic was shown."""
    try:
        yield
    except Error:
        raise
    except Exception as error:  # formulaic's parser raises more than its own errors
        texts = {f"_{place}": clipped(each.text) for place, each in enumerate(expressions)}
        cause = re.sub(r"\w+", lambda w: texts.get(w[0], w[0]), str(error).partition("\n")[0][:300])
        raise refusal(f"cannot be used: {cause.rstrip('.')}") from None
