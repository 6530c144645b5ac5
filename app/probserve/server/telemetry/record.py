"""What is noted of one request on its way, for the log and the metrics."""

from dataclasses import dataclass, field

from probserve.server.keys import NOBODY

SCOPE_KEY = "probserve.record"
CALLER_LEFT = 499  # as nginx logs it; it is never sent


@dataclass(slots=True)
class Record:
    """Nothing here comes from the body. `route`, `operation` and `problem` are of a fixed set."""

    id: str
    headers: dict[str, str]
    caller: int = NOBODY
    route: str = ""
    operation: str = ""
    status: int = CALLER_LEFT
    problem: str = ""
    device: str = ""
    fell_back: bool = False
    elements: int = 0
    bytes_in: int = 0
    bytes_out: int = 0
    seconds: dict[str, float] = field(default_factory=dict)  # by phase
