"""What MXNet's operators are called here, for the message that refuses one of its names."""

import re

_NAME = re.compile(
    r"(?:(?:mx|mxnet|nd|ndarray|sym|symbol|_internal)\.)*_?(?P<backward>backward_)?"
    r"(?:elemwise_|broadcast_|npi_|random[_.]pdf_|pdf_)?(?P<subject>\w+?)(?:_?scalar)?"
)
_SYNONYMS = {
    "plus": "add",
    **dict.fromkeys(("minus", "subtract"), "sub"),
    "multiply": "mul",
    **dict.fromkeys(("divide", "true_divide"), "div"),
    "modulo": "mod",
}


def from_mxnet(name: str) -> tuple[str, bool]:
    """The distribution or operator that the name would stand for, and whether with gradients."""
    match = _NAME.fullmatch(name.lower())
    if not match:
        return name, False
    return _SYNONYMS.get(match["subject"], match["subject"]), bool(match["backward"])
