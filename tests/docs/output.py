"""Whether what a command printed is what a page says that it prints."""

import functools
import math
import re
from decimal import Decimal

_ANYTHING = "..."
_NUMBER = r"-?\d+(?:\.(?!\.\.)\d*)?(?:[eE][-+]?\d+)?"
_TOKEN = re.compile(rf"\.\.\.|{_NUMBER}|\w+|\S")
_BETWEEN_MACHINES = 1e-9  # the last digits of a result may depend on the instruction set


def matches(shown, printed):
    wanted, got = _TOKEN.findall(shown.replace("…", _ANYTHING)), _TOKEN.findall(printed)

    def advance(starts, place):
        """From where in `got` the tokens before `place` could end, to where this one could."""
        if wanted[place] == _ANYTHING:
            return set(range(min(starts, default=len(got) + 1), len(got) + 1))
        is_cut = wanted[place + 1 : place + 2] == [_ANYTHING]
        return {i + 1 for i in starts if i < len(got) and _agrees(wanted[place], got[i], is_cut)}

    return len(got) in functools.reduce(advance, range(len(wanted)), {0})


def _agrees(shown, printed, is_cut):
    if not (re.fullmatch(_NUMBER, shown) and re.fullmatch(_NUMBER, printed)):
        return shown == printed
    if shown.lstrip("-").isdigit():
        return Decimal(shown) == Decimal(printed)
    last_digit = 10.0 ** Decimal(shown).as_tuple().exponent
    slack = last_digit if is_cut else last_digit / 2
    return math.isclose(float(shown), float(printed), rel_tol=_BETWEEN_MACHINES, abs_tol=slack)
