"""A design's columns from its terms, with each factor coded so that no column repeats others."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

from probserve.tables.formula.expressions import ColumnExpression, refusal
from probserve.tables.formula.terms import MOST_COLUMNS, Term
from probserve.tensors import Array

_MOST_SUBSETS = 200_000
_Factors = frozenset[ColumnExpression]


class Factor(NamedTuple):
    """One expression's columns."""

    names: Sequence[str]
    column: Callable[[int], Array]  # from its place among the names
    # If the columns add up to 1, the one to leave out beside an intercept, and the others' names.
    reference: int | None = None
    contrasts: Sequence[str] = ()

    def parts(self, is_reduced: bool) -> list[tuple[str, int]]:
        named = enumerate(self.contrasts if is_reduced else self.names)
        return [(name, at) for at, name in named if not (is_reduced and at == self.reference)]


class DesignColumns:
    def __init__(self, terms: Sequence[Term], factors: Mapping[ColumnExpression, Factor]) -> None:
        self._blocks: list[tuple[float, list[tuple[Factor, bool]]]] = []  # and if each is reduced
        self.width = 0
        spanning = [[e for e in t.factors if factors[e].reference is not None] for t in terms]
        if sum(2 ** len(each) for each in spanning) > _MOST_SUBSETS:
            raise refusal("has too many interactions of factors")
        spanned: set[tuple[_Factors, _Factors]] = set()
        for term, own in zip(terms, spanning, strict=True):
            others = frozenset(term.factors).difference(own)
            subsets = [frozenset(s) for n in range(len(own) + 1) for s in combinations(own, n)]
            new = [subset for subset in subsets if (others, subset) not in spanned]
            spanned.update((others, subset) for subset in new)
            for reduced, full in _merged(new):
                present = others | reduced | full
                block = [
                    (factors[each], each in reduced) for each in term.factors if each in present
                ]
                self._blocks.append((term.scale, block))
                self.width += math.prod(len(factor.names) - is_cut for factor, is_cut in block)
        if self.width > MOST_COLUMNS:
            raise refusal(
                f"makes more than {MOST_COLUMNS} columns. For a fit for each level, use groups"
            )

    def columns(self) -> Iterator[tuple[str, Array | float]]:
        """The first factor's levels change fastest, as in R."""
        for scale, block in self._blocks:
            parts = [factor.parts(is_reduced) for factor, is_reduced in block]
            for chosen in (each[::-1] for each in product(*reversed(parts))):
                values = (each.column(at) for (each, _), (_, at) in zip(block, chosen, strict=True))
                name = ":".join(name for name, _ in chosen) or "Intercept"
                yield name, math.prod(values, start=float(scale))


def _merged(subsets: Sequence[_Factors]) -> list[tuple[_Factors, _Factors]]:
    """Each subset is a product of reduced factors. Gives blocks of reduced and of full ones.

    A block with a reduced factor, and that block without it, make one with the full factor.
    """
    blocks: dict[tuple[_Factors, _Factors], int] = {}
    for number, reduced in enumerate(subsets):
        full = _Factors()
        while smaller := [each for each in reduced if (reduced - {each}, full) in blocks]:
            factor = min(smaller, key=lambda each: blocks[reduced - {each}, full])
            del blocks[reduced - {factor}, full]
            reduced, full = reduced - {factor}, full | {factor}
        blocks[reduced, full] = number
    return list(blocks)
