"""The caller's side of the Open Inference Protocol, with every tensor in binary."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from probserve.formats.open_inference import DTYPES, write_tensors
from probserve.tensors import Array


def write_request(
    inputs: Mapping[str, Array], parameters: Mapping[str, object]
) -> list[bytes | memoryview]:
    """The JSON header, then a view of each input."""
    entries, binary = write_tensors(inputs, in_binary=inputs)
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
