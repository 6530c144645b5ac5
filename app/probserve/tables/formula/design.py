"""A design's columns from its terms, with each factor coded so that no column repeats others."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from probserve.tables.formula.expressions import refusal
from probserve.tables.formula.terms import MOST_COLUMNS, Term
from probserve.tensors import Array

_MOST_SUBSETS = 200_000


@dataclass(frozen=True)
class Factor:
    """One expression's values: columns of numbers, or the index of each row's level."""

    names: Sequence[str]
    columns: Sequence[Array] = ()
    levels: Array | None = None
    # If the columns add up to 1, the one to leave out beside an intercept, and the others' names.
    reference: int | None = None
    contrasts: Sequence[str] = ()

    def parts(self, is_reduced: bool) -> list[tuple[str, int]]:
        named = enumerate(self.contrasts if is_reduced else self.names)
        return [(name, at) for at, name in named if not (is_reduced and at == self.reference)]

    def column(self, place: int) -> Array:
        return self.columns[place] if self.levels is None else np.asarray(self.levels == place)


class DesignColumns:
    def __init__(self, terms: Sequence[Term], factors: Mapping[int, Factor]) -> None:
        self._factors, self.width = factors, 0
        self._blocks: list[tuple[float, dict[int, bool]]] = []  # whether each factor is reduced
        spanning = [[at for at in t.factors if factors[at].reference is not None] for t in terms]
        if sum(2 ** len(each) for each in spanning) > _MOST_SUBSETS:
            raise refusal("has too many interactions of factors")
        spanned: set[tuple[frozenset[int], frozenset[int]]] = set()
        for term, own in zip(terms, spanning, strict=True):
            others = frozenset(term.factors).difference(own)
            subsets = [frozenset(s) for n in range(len(own) + 1) for s in combinations(own, n)]
            new = [subset for subset in subsets if (others, subset) not in spanned]
            spanned.update((others, subset) for subset in new)
            for reduced, full in _merged(new):
                present = others | reduced | full
                block = {at: at in reduced for at in term.factors if at in present}
                self._blocks.append((term.scale, block))
                self.width += math.prod(len(factors[at].names) - cut for at, cut in block.items())
        if self.width > MOST_COLUMNS:
            raise refusal(
                f"makes more than {MOST_COLUMNS} columns. For a fit for each level, use groups"
            )

    def columns(self) -> Iterator[tuple[str, Array | float]]:
        """The first factor's levels change fastest, as in R."""
        for scale, block in self._blocks:
            factors = [self._factors[place] for place in block]
            parts = [each.parts(cut) for each, cut in zip(factors, block.values(), strict=True)]
            for chosen in (each[::-1] for each in product(*reversed(parts))):
                values = (each.column(at) for each, (_, at) in zip(factors, chosen, strict=True))
                name = ":".join(name for name, _ in chosen) or "Intercept"
                yield name, math.prod(values, start=float(scale))


def _merged(subsets: Sequence[frozenset[int]]) -> list[tuple[frozenset[int], frozenset[int]]]:
    """Each subset is a product of reduced factors. Gives blocks of reduced and of full ones.

    A block with a reduced factor, and that block without it, make one with the full factor.
    """
    blocks: dict[tuple[frozenset[int], frozenset[int]], int] = {}
    for number, reduced in enumerate(subsets):
        full = frozenset[int]()
        while smaller := [at for at in reduced if (reduced - {at}, full) in blocks]:
            place = min(smaller, key=lambda at: blocks[reduced - {at}, full])
            del blocks[reduced - {place}, full]
            reduced, full = reduced - {place}, full | {place}
        blocks[reduced, full] = number
    return list(blocks)
