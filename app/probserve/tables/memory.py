"""Quick upper estimates of the memory that a table takes, for a server to reserve."""

import numpy as np

from probserve.catalog.operations import GROUPS
from probserve.formats.csv.text import BLOCK, LONGEST_ROW, Text
from probserve.limits import Limits
from probserve.tables.request import Request
from probserve.tables.scores import Scores
from probserve.tables.summary import Summary

_PARSED = 96  # for each character in a batch, if every cell is tiny
_STORED = 9  # a double, in a buffer with room to grow
_LABEL = 200  # a string, a number and their places in a list and a dictionary
_WRITTEN = len(",-2.2250738585072014e-308")
_STEP = 1 << 18


def to_read(request: Request, body: memoryview, limits: Limits) -> int:
    operation, rows = request.operation, _lines(body)
    parts = [request.inputs.get(name, "").count(",") + 1 for name in operation.tensors]
    held = _STORED * min(rows * sum(parts), len(body))
    if max(parts) > 1:  # columns are copied side by side, and the other inputs stretched to match
        held += 8 * min(rows * max(parts), limits.max_elements) * min(len(parts), 4)
    if operation.sums_observations and _may_have_groups(request, body):
        labels = min(rows, limits.max_json_reply_elements // len(operation.outputs))
        held += _LABEL * labels + len(body) + 3 * 8 * rows
    return _batch(len(body)) + held


def to_write(text: Text, job: Scores | Summary) -> int:
    characters = text.size if isinstance(job, Scores) else sum(map(len, job.labels))
    echoed = 2 * characters  # with room for UTF-8, quotes and apostrophes
    return _batch(text.size) + echoed + _WRITTEN * job.reply_numbers


def _batch(size: int) -> int:
    return _PARSED * min(size, 4 * BLOCK)


def _lines(body: memoryview) -> int:
    letters = np.frombuffer(body, np.uint8)
    steps = (letters[start : start + _STEP] for start in range(0, len(letters), _STEP))
    return 1 + sum(max(int(np.count_nonzero(step == end)) for end in b"\n\r") for step in steps)


def _may_have_groups(request: Request, body: memoryview) -> bool:
    if GROUPS.name in request.inputs:
        return bool(request.inputs[GROUPS.name])
    return GROUPS.name.encode() in bytes(body[: 2 * LONGEST_ROW]).replace(b"\0", b"").lower()
