"""Every setting. Each is a PROBSERVE_* variable, described in docs/settings.md."""

import math
import os
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Annotated

from probserve import machine
from probserve.environment import Rule, variable_of
from probserve.errors import TooLarge
from probserve.fields import DEVICES
from probserve.tensors import Shape

_LONGEST_WAIT = 10**6
_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True)
_SWITCHES |= dict.fromkeys(("false", "no", "off", "0"), False)


def _whole(least: int, most: float = math.inf) -> Rule:
    span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
    return Rule(f"a whole number {span}", int, lambda number: least <= number <= most)


def _size(text: str) -> int:
    from pydantic import ByteSize, TypeAdapter  # only the server has sizes

    return int(TypeAdapter(ByteSize).validate_python(text))


def _items(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


_SIZE = Rule("a number of bytes, such as 512MiB", _size)
_DELAY = Rule(f"from 0 to {_LONGEST_WAIT} seconds", float, lambda time: 0 <= time <= _LONGEST_WAIT)
_WAIT = Rule(f"{_DELAY.text}, not 0", float, lambda time: 0 < time <= _LONGEST_WAIT)
_DEVICE = Rule(f"one of: {', '.join(DEVICES)}", holds=DEVICES.__contains__)
_FRACTION = Rule("greater than 0 and at most 1", float, lambda share: 0 < share <= 1)
_BUDGET = _SIZE._replace(text=f"{_SIZE.text}, not 0", holds=bool)
_PREFIX = Rule("a path", lambda path: f"/{path.strip('/')}".rstrip("/"))

Size = Annotated[int, _SIZE]
Count = Annotated[int, _whole(1)]
Seconds = Annotated[float, _WAIT]
Switch = Annotated[bool, Rule("true or false", lambda text: _SWITCHES[text.lower()])]
Word = Annotated[str, Rule("text")]
# A list of keys that came out blank must not open the server.
Words = Annotated[tuple[str, ...], Rule("a list with commas, and not blank", _items, bool)]


@dataclass(frozen=True)
class Settings:
    """The settings that the library reads too."""

    threads: Annotated[int | None, _whole(1, 4096)] = None
    device: Annotated[str, _DEVICE] = "auto"
    cpu_backend: Word = "auto"  # this and the next are checked against what was built
    isa: Word = "auto"
    gpu_threshold: Annotated[int | None, _whole(0)] = None
    gpu_memory_fraction: Annotated[float, _FRACTION] = 0.25
    cache_dir: Word = ""

    @property
    def kernel_cache(self) -> Path | None:
        shared = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
        try:
            return Path(self.cache_dir or f"{shared}/probserve").expanduser()
        except RuntimeError:  # this user has no home
            return None


@dataclass(frozen=True)
class Limits:
    """The settings that limit one request. They bind the server, not the library."""

    max_binary_body: Size = 256 << 20
    max_text_body: Size = 64 << 20
    max_elements: Count = 1 << 26
    max_json_reply_elements: Count = 1 << 23
    max_evaluations: Count = 1 << 31
    max_rank: Annotated[int, _whole(1, 32)] = 8
    max_model_text: Size = 16 << 10
    max_model_operations: Count = 2000
    max_model_nesting: Count = 50
    max_model_unknowns: Count = 2000
    timeout: Seconds = 60.0
    stall_timeout: Seconds = 15.0

    def published(self) -> dict[str, float]:
        """Those in /v1/info. A strict client of it would fail on a field that it does not know."""
        return {n: value for n, value in asdict(self).items() if not n.startswith("max_model_")}

    def check(
        self, limit: str, amount: int, what: str, field: str | None = None, remedy: str = ""
    ) -> None:
        allowed = getattr(self, limit)
        if amount > allowed:
            raise TooLarge(
                f"{what} is over the limit of {allowed} ({variable_of(limit)}).{remedy}",
                field=field,
            )

    def check_shape(self, shape: Shape, field: str) -> None:
        """An empty axis counts as 1, for the other axes could still size a gradient."""
        size = math.prod(filter(None, shape))
        if len(shape) > self.max_rank or size > self.max_elements:  # the wording takes longer
            self.check("max_rank", len(shape), f"The rank of {field}", field)
            what = f"The number of elements in {field} {list(shape)}"
            self.check("max_elements", size, what, field)


@dataclass(frozen=True)
class ServerSettings(Settings, Limits):
    host: Word = "127.0.0.1"
    port: Annotated[int, _whole(0, 65535)] = 8000
    workers: Count = 1

    memory_budget: Annotated[int | None, _BUDGET] = None
    queue_length: Annotated[int, _whole(0)] = 128
    queue_timeout: Seconds = 5.0
    drain_delay: Annotated[float, _DELAY] = 1.0
    keep_alive_timeout: Seconds = 75.0

    api_keys: Words = field(default=(), repr=False)
    cors_origins: Words = ()
    root_path: Annotated[str, _PREFIX] = ""
    request_log: Switch = True

    @property
    def limits(self) -> Limits:
        return Limits(**{each.name: getattr(self, each.name) for each in fields(Limits)})

    @property
    def seconds_to_finish(self) -> int:
        """How long a stopping server waits, after its drain, for the requests that it has."""
        return int(self.timeout + self.stall_timeout) + 1

    @property
    def memory_budget_a_worker(self) -> int:
        return (self.memory_budget or machine.usable_memory() // 2) // self.workers
