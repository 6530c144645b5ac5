"""Quick upper estimates of the memory that a table takes, for a server to reserve."""

import numpy as np

from probserve.fields import Role
from probserve.formats.csv.text import BLOCK, LONGEST_ROW
from probserve.limits import Limits
from probserve.tables.request import TableRequest, inputs_of, is_by_group
from probserve.tables.scores import Scores
from probserve.tables.summary import Summary

_PARSED = 96  # for each character in a batch, if every cell is tiny
_STORED = 9  # a double, in a buffer with room to grow
_COMPARED = 16  # to see whether a parameter is the same throughout each group
_LABEL = 400  # two strings, a number and their places in a list and up to three dictionaries
_COMBINED = 64  # to number the rows' groups, which may take a sort
_DECODED = {True: 2, False: 6}  # a copy of the body and its text, by whether it is ASCII
_WRITTEN = len(",-2.2250738585072014e-308")
_STEP = 1 << 18


def to_read(request: TableRequest, body: memoryview, limits: Limits) -> int:
    operation, rows = request.operation, _lines(body)
    inputs = _possible_inputs(request, body)
    parts = [word.count(",") + 1 for word in inputs.values()] or [0]
    held = _STORED * min(rows * sum(parts), len(body))
    if max(parts) > 1:  # columns are copied side by side, and the other inputs stretched to match
        held += 8 * min(rows * max(parts), limits.max_elements) * len(parts)
    if is_by_group(operation) and inputs.keys() & operation.named(Role.PARAMETER):
        held += _COMPARED * rows
    if is_by_group(operation) and operation.index in inputs:
        labels = min(rows, limits.max_json_reply_elements // len(operation.outputs_with({})))
        columns = inputs[operation.index].count(",") + 1
        held += _LABEL * min(labels * columns, len(body)) + len(body)
        held += rows * (_COMBINED if columns > 1 else _COMPARED)
    if operation.has_components:
        held += 8 * min(rows * (max(parts) + 3), 2 * len(body))  # the rows' sums and shares
    is_ascii = bool(np.frombuffer(body, np.uint8).max(initial=0) < 128)
    return _batch(len(body)) + _DECODED[is_ascii] * len(body) + held


def to_write(size: int, work: Scores | Summary) -> int:
    """`size` is that of the table, in bytes."""
    characters = size
    if isinstance(work, Summary):
        firsts = (each.of(work.groups.first_rows) for each in work.inputs.labels)
        characters = sum(len(str(label)) + 1 for labels in firsts for label in labels)
    echoed = 2 * characters  # with room for UTF-8, quotes and apostrophes
    return _batch(size) + echoed + _WRITTEN * work.reply_numbers


def _batch(size: int) -> int:
    return _PARSED * min(size, 4 * BLOCK)


def _lines(body: memoryview) -> int:
    letters = np.frombuffer(body, np.uint8)
    steps = (letters[start : start + _STEP] for start in range(0, len(letters), _STEP))
    return 1 + sum(max(int(np.count_nonzero(step == end)) for end in b"\n\r") for step in steps)


def _possible_inputs(request: TableRequest, body: memoryview) -> dict[str, str]:
    """The inputs that are given, and those whose own name may be in the header."""
    start = bytes(body[: 2 * LONGEST_ROW]).replace(b"\0", b"").lower()
    defaults = {name: name for name in inputs_of(request.operation) if name.encode() in start}
    return {name: str(word) for name, word in (defaults | dict(request.inputs)).items() if word}
