"""Every setting but the limits. Each is a PROBSERVE_* variable, described in docs/settings.md."""

import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated

from probserve import machine
from probserve.environment import DELAY, SIZE, Count, Rule, Seconds, Switch, Word, Words, whole
from probserve.fields import DEVICES
from probserve.limits import Limits

_DEVICE = Rule(f"one of: {', '.join(DEVICES)}", holds=DEVICES.__contains__)
_FRACTION = Rule("greater than 0 and at most 1", float, lambda share: 0 < share <= 1)
_BUDGET = SIZE._replace(text=f"{SIZE.text}, not 0", holds=bool)
_PREFIX = Rule("a path", lambda path: f"/{path.strip('/')}".rstrip("/"))


@dataclass(frozen=True)
class Settings:
    """The settings that the library reads too."""

    threads: Annotated[int | None, whole(1, 4096)] = None
    device: Annotated[str, _DEVICE] = "auto"
    cpu_backend: Word = "auto"  # this and the next are checked against what was built
    isa: Word = "auto"
    gpu_threshold: Annotated[int | None, whole(0)] = None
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
class ServerSettings(Settings, Limits):
    host: Word = "127.0.0.1"
    port: Annotated[int, whole(0, 65535)] = 8000
    workers: Count = 1

    memory_budget: Annotated[int | None, _BUDGET] = None
    queue_length: Annotated[int, whole(0)] = 128
    queue_timeout: Seconds = 5.0
    drain_delay: Annotated[float, DELAY] = 1.0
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
