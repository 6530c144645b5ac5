"""The server's settings. Each is also a PROBSERVE_* environment variable."""

from dataclasses import fields
from typing import Annotated, Literal

from pydantic import ByteSize, Field, NonNegativeInt, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from probserve import machine
from probserve.limits import Limits

ENVIRONMENT_PREFIX = "PROBSERVE_"

_LONGEST_WAIT = 10**6
Seconds = Annotated[float, Field(gt=0, le=_LONGEST_WAIT)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=ENVIRONMENT_PREFIX, env_ignore_empty=True, hide_input_in_errors=True
    )

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    workers: PositiveInt = 1
    threads: Annotated[int, Field(ge=1, le=4096)] | None = None
    device: Literal["auto", "cpu", "gpu"] = "auto"

    max_binary_body: ByteSize = ByteSize(256 << 20)
    max_text_body: ByteSize = ByteSize(64 << 20)
    max_elements: PositiveInt = 1 << 26
    max_json_reply_elements: PositiveInt = 1 << 23
    max_evaluations: PositiveInt = 1 << 31
    max_rank: Annotated[int, Field(ge=1, le=32)] = 8
    timeout: Seconds = 60
    stall_timeout: Seconds = 15

    memory_budget: Annotated[ByteSize, Field(gt=0)] | None = None
    queue_length: NonNegativeInt = 128
    queue_timeout: Seconds = 5
    drain_delay: Annotated[float, Field(ge=0, le=_LONGEST_WAIT)] = 1

    api_keys: Annotated[tuple[SecretStr, ...], NoDecode] = ()
    cors_origins: Annotated[tuple[str, ...], NoDecode] = ()
    root_path: str = ""
    request_log: bool = True

    @field_validator("api_keys", "cors_origins", mode="before")
    @classmethod
    def _split(cls, listed: object) -> object:
        if not isinstance(listed, str):
            return listed
        items = [item.strip() for item in listed.split(",") if item.strip()]
        if not items:  # a list of keys that came out blank must not open the server
            raise ValueError("it is set, but lists nothing")
        return items

    @field_validator("root_path")
    @classmethod
    def _as_prefix(cls, path: str) -> str:
        return f"/{path.strip('/')}".rstrip("/")

    @property
    def limits(self) -> Limits:
        return Limits(**self.model_dump(include={field.name for field in fields(Limits)}))

    @property
    def threads_a_worker(self) -> int:
        return self.threads or max(1, machine.usable_cpus() // self.workers)

    @property
    def memory_budget_a_worker(self) -> int:
        return (self.memory_budget or machine.usable_memory() // 2) // self.workers
