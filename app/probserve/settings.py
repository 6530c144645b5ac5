"""The server's settings. Each is also a PROBSERVE_* environment variable."""

from dataclasses import fields
from typing import Annotated, Literal

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

from probserve import machine
from probserve.limits import Limits

ENVIRONMENT_PREFIX = "PROBSERVE_"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=ENVIRONMENT_PREFIX, env_ignore_empty=True)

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
    timeout: PositiveFloat = 60

    @property
    def limits(self) -> Limits:
        return Limits(**self.model_dump(include={field.name for field in fields(Limits)}))

    @property
    def threads_a_worker(self) -> int:
        return self.threads or max(1, machine.usable_cpus() // self.workers)
