"""Quick upper estimates of the memory that a table takes, for a server to reserve."""

from collections.abc import Iterable

import numpy as np

from probserve.distributions import DISTRIBUTIONS
from probserve.fields import GROUPS, PER_UNIT, Role
from probserve.formats.csv import cells, writing
from probserve.settings import Limits
from probserve.tables.request import TableRequest, is_by_group
from probserve.tables.task import Work
from probserve.tables.work.summary import Summary

SPARE = 1 << 17  # for the claims of a small table, and enough to keep it off the event loop
_PARSED = 48  # for each character in a block, if every row is tiny and of an unusual length
_A_COLUMN = 1 << 12  # Arrow's buffers and readers
_A_CHUNK = 1 << 10
_OFFSET = 5  # of a cell in its column, and whether it is null
_STORED = 8
_COMPARED = 16  # to see whether a parameter is the same throughout each group
_HASHED = 96  # a row's share of Arrow's table of labels, if all differ
_LABEL = 400  # two strings, a number and their places in a list and up to three dictionaries
_COMBINED = 64  # to number the rows' groups, which may take a sort
_DECODED = {True: 3, False: 8}  # a copy of the body, its text and its cells, by whether it is ASCII
_WRITTEN = len(",-2.2250738585072014e-308")
_IN_ARROW = 24  # a result, its row's number, and a copy
_COPIES_AT_ONCE = 8  # of the piece of the reply that is being made
_STEP = 1 << 18


def to_read(request: TableRequest, body: memoryview, limits: Limits) -> int:
    operation = request.operation
    inputs = dict.fromkeys(operation.required, "") | {
        n: str(w) for n, w in request.inputs.items() if w
    }
    rows = 1 + max(_count(body, b"\n"), _count(body, b"\r"))
    parts = [word.count(",") + 1 for word in inputs.values()]
    held = _OFFSET * (rows + _count(body, b",;\t| ")) + _STORED * min(
        rows * (sum(parts) + 1), len(body)
    )
    if max(parts) > 1:  # columns are copied side by side, and the other inputs stretched to match
        held += 8 * min(rows * max(parts), limits.max_elements) * (len(parts) + 1)
    if is_by_group(operation) and inputs.keys() & operation.named(Role.PARAMETER):
        held += _COMPARED * rows
    if is_by_group(operation) and GROUPS.name in inputs:
        labels = min(rows, limits.max_json_reply_elements // len(operation.outputs_with({})))
        columns = inputs[GROUPS.name].count(",") + 1
        held += _LABEL * min(labels * columns, len(body)) + 2 * len(body)
        held += rows * (_HASHED + (_COMBINED if columns > 1 else _COMPARED))
    if operation.has_components:
        held += 8 * min(rows * (max(parts) + 3), 2 * len(body))  # the rows' sums and shares
    is_ascii = bool(np.frombuffer(body, np.uint8).max(initial=0) < 128)
    return SPARE + _PARSED * min(len(body), cells.BLOCK) + _DECODED[is_ascii] * len(body) + held


def for_columns(width: int, size: int) -> int:
    """What `to_read` cannot know before the header is found. `size` is the table's, in bytes."""
    block = cells.block_size(width)
    longer = min(size, block) - min(size, cells.BLOCK)
    return width * (_A_COLUMN + _A_CHUNK * (size // block)) + _PARSED * longer


def to_write(size: int, work: Work) -> int:
    inputs, rows = work.inputs, work.reply_rows
    if isinstance(work, Summary):
        text = at_once = _words_in(work)
        echoed = len(inputs.groups)
    else:
        echoed, repeats = len(inputs.table.header), rows // max(inputs.rows, 1)
        text, at_once = size * repeats, min(size, cells.block_size(echoed)) * repeats
    numbers = rows * work.reply_width
    at_once += _WRITTEN * min(numbers, writing.rows_at_once(work.reply_width) * work.reply_width)
    held = text + (_A_CHUNK + _OFFSET * rows) * echoed + _IN_ARROW * numbers + _STORED * inputs.rows
    written = 2 * text + _WRITTEN * numbers  # with room for quotes and apostrophes
    return SPARE + held + _COPIES_AT_ONCE * at_once + written


def _words_in(summary: Summary) -> int:
    """The bytes of the labels, the terms and the origin in all the rows of its results."""
    inputs, groups = summary.inputs, summary.groups
    operation = inputs.request.operation
    terms = [term for name in operation.named(Role.DESIGN) for term in inputs.column_names(name)]
    labels = (text for each in inputs.labels for text in each.of(groups.first_rows))
    origin = [max(DISTRIBUTIONS, key=len), *filter(None, map(inputs.naming.word_for, PER_UNIT))]
    rows_a_group = summary.reply_rows // max(len(groups), 1)
    return (_bytes(labels) + _bytes(origin) * len(groups)) * rows_a_group + _bytes(terms) * len(
        groups
    )


def _bytes(texts: Iterable[str]) -> int:
    return sum(len(text.encode()) + 1 for text in texts)


def _count(body: memoryview, letters: bytes) -> int:
    codes = np.frombuffer(body, np.uint8)
    steps = (codes[start : start + _STEP] for start in range(0, len(codes), _STEP))
    return sum(int(np.count_nonzero(step == letter)) for step in steps for letter in letters)
