"""When to try again. Every operation is safe to repeat."""

import contextlib
import random
import time
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from probserve.client.connection import Response

PASSING_STATUSES = (408, 429, 502, 503, 504)
_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 5.0


@dataclass(frozen=True)
class Retries:
    most: int
    longest_wait: float | None

    def pause(self, failure: Response | OSError, so_far: int) -> float | None:
        """The seconds to wait before another try, or None to give up."""
        if so_far >= self.most or not _may_pass(failure):
            return None
        asked = _retry_after(failure) if isinstance(failure, Response) else 0
        if self.longest_wait is not None and asked > self.longest_wait:
            return None
        # At random, or callers that were refused together would come back together.
        backoff = min(_FIRST_PAUSE * 2.0 ** min(so_far, 32), _LONGEST_PAUSE)
        return asked + backoff * random.uniform(0.5, 1)


def _may_pass(failure: Response | OSError) -> bool:
    if isinstance(failure, Response):
        return failure.status in PASSING_STATUSES
    return not isinstance(failure, TimeoutError)  # the caller has said how long to wait


def _retry_after(answer: Response) -> float:
    text = answer.headers.get("retry-after", "")
    if text.isdecimal():
        return float(text)
    with contextlib.suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(text).timestamp() - time.time())
    return 0
