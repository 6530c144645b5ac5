"""An expression's value, and the rewriting that keeps `exp` and `sigmoid` from losing anything."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from probserve.backends.protocol import Kind
from probserve.families.model.graph import Node, either, joined


class Scaled(NamedTuple):
    """factor * exp(exponent), where either may be left out. A law takes it without overflow."""

    factor: Node | None
    exponent: Node | None

    def times(self, other: "Scaled") -> "Scaled":
        factor = joined("mul", self.factor, other.factor)
        return Scaled(factor, joined("add", self.exponent, other.exponent))

    def over(self, other: "Scaled") -> "Scaled":
        factor = self.factor
        if other.factor:
            factor = other.factor.graph.apply("div", factor or 1, other.factor)
        return Scaled(factor, joined("add", self.exponent, other.exponent and -other.exponent))

    @property
    def is_positive(self) -> bool:
        return self.factor is None or (constant_in(self.factor) or 0) > 0


@dataclass(frozen=True)
class Value:
    node: Node
    gaps: Node | None = None  # 1 where it rests on data that are NaN
    origin: str = ""  # a name that has its length
    parameter: str = ""  # if it is that parameter, or elements of it
    in_parts: Scaled | None = None  # if it has an exponent
    logit: Node | None = None  # if it is the sigmoid of that

    @property
    def scaled(self) -> Scaled:
        return self.in_parts or Scaled(self.node, None)

    @property
    def logarithm(self) -> Node | None:
        """If it has one for nothing."""
        return None if self.scaled.factor else self.scaled.exponent

    def complement(self) -> Scaled:
        """1 minus it."""
        if self.logit:
            return Scaled(None, -softplus(self.logit))
        if self.logarithm:
            return Scaled(None, self.logarithm.apply("log_complement"))
        return Scaled(1 - self.node, None)


def constant_in(node: Node) -> float | None:
    return node.detail if node.kind is Kind.NUMBER and isinstance(node.detail, float) else None


def softplus(x: Node) -> Node:
    return x.apply("maximum", 0) + x.apply("softplus_rest")


def log_mixture(
    weights: tuple[Scaled, Scaled], logarithms: tuple[Node | None, Node | None]
) -> Node:
    """ln of the sum of each weight times the exponential beside it."""
    [graph] = {each.graph for each in (*weights[0], *weights[1]) if each}
    pairs = zip(weights, logarithms, strict=True)
    parts = (
        part for w, log in pairs for part in (w.factor or 1, joined("add", w.exponent, log) or 0)
    )
    return graph.apply("log_mixture", *parts)


def applied(name: str, *values: Value) -> Value:
    """An operator or a function of a model, on values whose lengths match."""
    gaps = either(*(each.gaps for each in values))
    origin = next((each.origin for each in values if each.origin), "")
    return replace(_rewritten(name, *values), gaps=gaps, origin=origin)


def _sigmoid(logit: Node) -> Value:
    # At 0, `minimum` gives its gradient to the first operand, so 0 counts as positive here too.
    logarithm = logit.graph.apply("minimum", 0, logit) - logit.apply("softplus_rest")
    return Value(logit.apply("sigmoid"), in_parts=Scaled(None, logarithm), logit=logit)


def _rewritten(name: str, first: Value, *others: Value) -> Value:
    x, (factor, exponent), last = first.node, first.scaled, (first, *others)[-1]
    is_one = constant_in(x) == 1
    if name == "sigmoid":
        return _sigmoid(x)
    if name == "softplus":
        return Value(softplus(x))
    if name == "log" and exponent:
        return Value(factor.apply("log") + exponent if factor else exponent)
    if name == "log1p" and first.logarithm:
        return Value(softplus(first.logarithm))
    if name == "sub" and is_one and last.logit:
        return _sigmoid(-last.logit)
    if name == "div" and (odds := _odds_in(last.node)) and (is_one or first.logarithm is odds):
        return _sigmoid(-odds if is_one else odds)

    node, parts = x.apply(name, *(each.node for each in others)), None
    has_exponent = exponent or last.scaled.exponent
    if name == "exp":
        parts = Scaled(None, x)
    elif name in ("mul", "div") and has_exponent:
        parts = (first.scaled.times if name == "mul" else first.scaled.over)(last.scaled)
    elif name == "add" and has_exponent and first.scaled.is_positive and last.scaled.is_positive:
        parts = Scaled(None, log_mixture((first.scaled, last.scaled), (None, None)))
    elif name in ("sqrt", "power") and first.logarithm:
        parts = Scaled(None, first.logarithm * (last.node if others else 0.5))
    return Value(node, in_parts=parts)


def _odds_in(node: Node) -> Node | None:
    """x, if the node is 1 + exp(x): the divisor of a sigmoid that is written out."""
    if getattr(node.detail, "struct", "") == "Add":
        for one, power in (node.inputs, node.inputs[::-1]):
            if one and power and constant_in(one) == 1:
                return power.inputs[0] if getattr(power.detail, "struct", "") == "Exp" else None
    return None
