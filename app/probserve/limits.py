"""The settings that limit one request. They bind the server, not the library."""

import math
from dataclasses import dataclass
from typing import Annotated

from probserve.environment import Count, Seconds, Size, variable_of, whole
from probserve.errors import TooLarge
from probserve.tensors import Shape


@dataclass(frozen=True)
class Limits:
    max_binary_body: Size = 256 << 20
    max_text_body: Size = 64 << 20
    max_elements: Count = 1 << 26
    max_json_reply_elements: Count = 1 << 23
    max_evaluations: Count = 1 << 31
    max_rank: Annotated[int, whole(1, 32)] = 8
    timeout: Seconds = 60.0
    stall_timeout: Seconds = 15.0

    def check(self, limit: str, amount: int, what: str, field: str | None = None) -> None:
        allowed = getattr(self, limit)
        if amount > allowed:
            raise TooLarge(
                f"{what} is over the limit of {allowed} ({variable_of(limit)}).", field=field
            )

    def check_shape(self, shape: Shape, field: str) -> None:
        """An empty axis counts as 1, for the other axes could still size a gradient."""
        if len(shape) > self.max_rank:
            self.check("max_rank", len(shape), f"The rank of {field}", field)
        elements = math.prod(filter(None, shape))
        if elements > self.max_elements:
            what = f"The number of elements in {field} {list(shape)}"
            self.check("max_elements", elements, what, field)
