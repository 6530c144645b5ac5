"""The extension's JSON scanner, with Python's `json` as the judge."""

from unittest import mock

import numpy as np

from probserve import _native
from probserve.errors import Error, TooLarge, Unreadable
from probserve.formats import json_document
from probserve.formats.json_document import ArrayText, plain, read_object
from probserve.formats.json_tensors import read_elements
from probserve.settings import Limits

_LIMITS = Limits(max_rank=32)
_arrays_in = json_document._arrays_in


def in_short_pieces(text):
    """Stands in for `_arrays_in`, and gives nearly every element a piece of its own."""
    return _arrays_in(text) and _native.find_json_arrays(text, 2)


def agrees_with_python(body):
    """The same documents are read, with the same values. Each list is tried as a tensor too."""
    with mock.patch.object(json_document, "_native", None):
        want = _outcome(read_object, body)
    # An array of the exact length, so that a sanitizer notices one byte past its end.
    exact = np.frombuffer(body, np.uint8).repeat(1).data
    for finder in (_arrays_in, in_short_pieces):
        with mock.patch.object(json_document, "_arrays_in", finder):
            got = _outcome(read_object, exact, 2)
        if isinstance(want, Error):
            assert isinstance(got, Error) or isinstance(_outcome(_try_all, got), Error), body
        elif not isinstance(got, TooLarge):
            _compare(got, want)


def _outcome(function, *arguments):
    try:
        return function(*arguments)
    except Error as error:
        return error


def _elements(node, *ways):
    rules = zip(("exact_integers", "null_is_nan", "rounds_integers"), ways, strict=False)
    return read_elements(node, "x", _LIMITS, **dict(rules))


def _try_all(node):
    if isinstance(node, ArrayText):
        as_numbers = [_outcome(_elements, node, exact, True) for exact in (False, True)]
        if all(isinstance(each, Error) for each in as_numbers):
            plain(node)
    elif isinstance(node, dict | list):
        for each in node.values() if isinstance(node, dict) else node:
            _try_all(each)


def _compare(got, want):
    if isinstance(got, ArrayText):
        for ways in ((False, False), (False, True), (False, False, False), (True, False)):
            ours, theirs = (_outcome(_elements, n, *ways) for n in (got, want))
            if isinstance(theirs, Error):
                assert isinstance(ours, Error), (ours, theirs)
                assert not isinstance(ours, Unreadable), (ours, theirs)
            else:
                assert (ours.shape, repr(ours.tolist())) == (theirs.shape, repr(theirs.tolist()))
        parsed = _outcome(plain, got)
        assert isinstance(parsed, TooLarge) or repr(parsed) == repr(want)
    elif isinstance(want, dict):
        assert list(got) == list(want)
        _compare(list(got.values()), list(want.values()))
    elif isinstance(want, list):
        for ours, theirs in zip(got, want, strict=True):
            _compare(ours, theirs)
    else:
        assert repr(got) == repr(want)
