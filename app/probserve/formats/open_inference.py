"""The Open Inference Protocol (v2), with its binary tensor data extension, from both sides."""

import json
import math
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from probserve.errors import InvalidInput, Unreadable, clipped
from probserve.formats.json_document import ArrayText, plain, read_object
from probserve.formats.json_tensors import read_elements, read_shape, reshaped, write_document
from probserve.settings import Limits
from probserve.tensors import BFLOAT16, Array, Dtype, cast, is_size

HEADER_LENGTH = "inference-header-content-length"
# Not of the protocol, whose errors are bare text: a JSON object of type, field and index.
PROBLEM_HEADER = "probserve-problem"
WARNING_HEADER = "probserve-warning"
# Nor is this: with an input's name, the parameter that holds the id of a kept tensor.
REF_PREFIX = "ref_"

DTYPES: dict[str, Dtype] = {
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    "BF16": BFLOAT16,
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
}
DATATYPES = {dtype: name for name, dtype in DTYPES.items()}

_LONGEST_ID = 4096
# Triton's and MLServer's clients may send these with any request. They mean nothing here.
_IGNORED_PARAMETERS = ("priority", "timeout", "content_type", "headers")
# Triton's extensions, which would change what a tensor is or where it goes.
_REFUSED_PARAMETERS = ("classification", "shared_memory_region")
_ALIGNMENT = 8


@dataclass(slots=True)
class InferRequest:
    id: str | None
    inputs: dict[str, Array]
    parameters: dict[str, Any]
    outputs: dict[str, bool]  # those named, and whether each is wanted in binary
    binary_by_default: bool


def header_of(body: memoryview, header_length: int | None, limits: Limits) -> memoryview:
    """The JSON that the body begins with, which is all of it if no length was declared."""
    if header_length is None:
        return body
    if header_length > len(body):
        raise Unreadable("Inference-Header-Content-Length is longer than the body.")
    limits.check("max_text_body", header_length, "The length of the JSON header")
    return body[:header_length]


def read_request(
    body: memoryview, header_length: int | None, limits: Limits, threads: int
) -> InferRequest:
    """Binary inputs are views of `body`."""
    text = header_of(body, header_length, limits)
    header, binary = read_object(text, threads), body[len(text) :]
    for key in header:
        if key not in ("id", "inputs", "outputs", "parameters", "model_name"):
            raise InvalidInput(
                f"A request has id, inputs, outputs and parameters, not '{clipped(key)}'.",
                field=clipped(key),
            )

    inputs = {}
    for name, entry in _by_name(header, "inputs").items():
        inputs[name], binary = _read_input(entry, clipped(name), binary, limits)
    if len(binary):
        raise Unreadable(f"The body has {len(binary)} more bytes than its inputs declare.")

    parameters = {name: plain(value) for name, value in _parameters(header).items()}
    binary_by_default = _flag(parameters, "binary_data_output", default=False)
    for name in ("binary_data_output", *_IGNORED_PARAMETERS):
        parameters.pop(name, None)
    outputs = {
        name: _flag(_parameters(entry), "binary_data", default=binary_by_default)
        for name, entry in _by_name(header, "outputs").items()
    }
    return InferRequest(_read_id(header), inputs, parameters, outputs, binary_by_default)


def _write_tensors(
    tensors: Mapping[str, Array], in_binary: Container[str]
) -> tuple[list[dict[str, object]], list[memoryview]]:
    """Their entries in the JSON header, and a view of each whose bytes follow it."""
    entries, binary = list[dict[str, object]](), []
    for name, array in tensors.items():
        entries.append({"name": name, "datatype": DATATYPES[array.dtype], "shape": array.shape})
        if name in in_binary:
            entries[-1]["parameters"] = {"binary_data_size": array.nbytes}
            binary.append(array.ravel().view(np.uint8).data)
        else:
            entries[-1]["data"] = array
    return entries, binary


def write_reply(
    fields: Mapping[str, object], outputs: Mapping[str, Array], in_binary: Container[str]
) -> tuple[list[bytes], list[memoryview]]:
    """The parts of the JSON header, and the binary data."""
    entries, binary = _write_tensors(outputs, in_binary)
    header = write_document({**fields, "outputs": entries})
    if binary:  # JavaScript can view a tensor in place only at a multiple of its element's size
        header.append(b" " * (-sum(map(len, header)) % _ALIGNMENT))
    return header, binary


def write_request(
    inputs: Mapping[str, Array], parameters: Mapping[str, object]
) -> list[bytes | memoryview]:
    """The JSON header, then a view of each input. Every tensor goes, and comes back, in binary."""
    entries, binary = _write_tensors(inputs, in_binary=inputs)
    header = {"inputs": entries, "parameters": {**parameters, "binary_data_output": True}}
    return [json.dumps(header).encode(), *binary]


def read_reply(body: memoryview, header_length: int) -> tuple[dict[str, Array], dict[str, Any]]:
    """The outputs and parameters. A foreign body raises ValueError, LookupError or TypeError."""
    header, binary = json.loads(bytes(body[:header_length])), body[header_length:]
    outputs = {}
    for entry in header["outputs"]:
        array = np.frombuffer(binary, DTYPES[entry["datatype"]], math.prod(entry["shape"]))
        binary = binary[array.nbytes :]
        # A view holds on to the whole body, which a small gradient should not.
        may_be_view = array.flags.aligned and 4 * array.nbytes > len(body)
        outputs[entry["name"]] = (array if may_be_view else array.copy()).reshape(entry["shape"])
    return outputs, header["parameters"]


def _read_id(header: Mapping[str, Any]) -> str | None:
    given = header.get("id")
    is_short_text = isinstance(given, str) and len(given) <= _LONGEST_ID
    if given is None or (is_short_text and given.encode(errors="replace").decode() == given):
        return given
    raise InvalidInput(f"id must be Unicode text of at most {_LONGEST_ID} characters.", field="id")


def _by_name(header: Mapping[str, Any], key: str) -> dict[str, dict[str, Any]]:
    entries = [] if header.get(key) is None else plain(header[key])
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and isinstance(entry.get("name"), str) for entry in entries
    ):
        raise InvalidInput(f"{key} must be a list of objects, each with a name.", field=key)
    named = {entry["name"]: entry for entry in entries}
    if len(named) < len(entries):
        raise InvalidInput(f"Two of the {key} have the same name.", field=key)
    return named


def _parameters(entry: Mapping[str, Any]) -> dict[str, Any]:
    parameters = {} if entry.get("parameters") is None else entry["parameters"]
    if not isinstance(parameters, dict):
        raise InvalidInput("parameters must be an object.", field="parameters")
    for name in _REFUSED_PARAMETERS:
        if parameters.get(name) not in (None, 0):
            raise InvalidInput(f"This server does not offer {name}. Leave it out.", field=name)
    return parameters


def _flag(parameters: Mapping[str, Any], name: str, *, default: bool) -> bool:
    value = default if parameters.get(name) is None else parameters[name]
    if not isinstance(value, bool):
        raise InvalidInput(f"{name} must be true or false.", field=name)
    return value


def _read_input(
    entry: Mapping[str, Any], field: str, binary: memoryview, limits: Limits
) -> tuple[Array, memoryview]:
    """The input, and the binary data that is left after it."""
    shape = read_shape(entry.get("shape"), field, limits)
    datatype = entry.get("datatype")
    if not isinstance(datatype, str) or datatype not in DTYPES:
        raise InvalidInput(
            f"The datatype of {field} must be one of: {', '.join(DTYPES)}.", field=field
        )
    dtype = DTYPES[datatype]
    declared, data = _parameters(entry).get("binary_data_size"), entry.get("data")
    if (declared is None) == (data is None):
        raise InvalidInput(f"{field} needs either data or a binary_data_size.", field=field)
    if declared is not None:
        size = math.prod(shape) * dtype.itemsize
        if not is_size(declared) or declared != size:
            complaint = f"must be {size}, for {datatype} in the shape {list(shape)}"
            raise Unreadable(f"The binary_data_size of {field} {complaint}.", field=field)
        if (short := size - len(binary)) > 0:
            raise Unreadable(f"The body ends {short} bytes before the end of {field}.", field=field)
        return np.frombuffer(binary[:size], dtype).reshape(shape), binary[size:]
    if dtype == BFLOAT16:
        raise InvalidInput(f"{field} is BF16, which must be sent as binary data.", field=field)
    if not isinstance(data, list | ArrayText):
        raise InvalidInput(f"The data of {field} must be a list.", field=field)
    # MLServer writes NaN as null.
    array = read_elements(data, field, limits, exact_integers=dtype.kind != "f", null_is_nan=True)
    return cast(reshaped(array, shape, field), dtype, field), binary
