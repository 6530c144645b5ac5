"""The limits on one request's size. They bind the server, not the library."""

import math
from dataclasses import dataclass

from probserve.errors import TooLarge
from probserve.tensors import Shape


@dataclass(frozen=True)
class Limits:
    """Each is the setting of the same name."""

    max_binary_body: int
    max_text_body: int
    max_elements: int
    max_json_reply_elements: int
    max_evaluations: int
    max_rank: int
    timeout: float
    stall_timeout: float

    def check(self, limit: str, amount: int, what: str, field: str | None = None) -> None:
        allowed = getattr(self, limit)
        if amount > allowed:
            raise TooLarge(
                f"{what} is over the limit of {allowed} (PROBSERVE_{limit.upper()}).", field=field
            )

    def check_rank(self, rank: int, field: str) -> None:
        if rank > self.max_rank:
            self.check("max_rank", rank, f"The rank of {field}", field)

    def check_shape(self, shape: Shape, field: str) -> None:
        """An empty axis counts as 1, for the other axes could still size a gradient."""
        self.check_rank(len(shape), field)
        elements = math.prod(filter(None, shape))
        if elements > self.max_elements:
            what = f"The number of elements in {field} {list(shape)}"
            self.check("max_elements", elements, what, field)
