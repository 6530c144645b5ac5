"""The replies that no operation describes. The OpenAPI document takes their schemas from here."""

from pydantic import BaseModel, Field, NonNegativeInt

from probserve.limits import Limits


class Problem(BaseModel):
    """A refusal, as in RFC 9457."""

    type: str
    title: str
    status: int
    detail: str = Field(description="What is wrong, and what to do about it.")
    field: str | None = Field(default=None, description="The input or option at fault.")
    index: list[NonNegativeInt] | None = Field(
        default=None, description="Its first bad element, with one entry an axis."
    )


class Health(BaseModel):
    status: str


class CpuInfo(BaseModel):
    backend: str
    isa: str
    threads: int


class GpuInfo(BaseModel, extra="allow"):  # a working card's details are not in the document
    available: bool
    name: str | None = None
    reason: str | None = None


class OperationInfo(BaseModel):
    name: str
    path: str
    dtypes: list[str]
    devices: list[str]


class Info(BaseModel):
    version: str
    cpu: CpuInfo
    gpu: GpuInfo
    limits: Limits
    operations: list[OperationInfo]
