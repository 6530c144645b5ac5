"""Writing JSON documents that hold arrays. Long ones go piece by piece, to let go of the GIL."""

import numpy as np
import orjson

from probserve.tensors import NON_FINITE, Array

_ELEMENTS_A_PIECE = 1 << 14
_GAP = b"\0"  # which JSON never holds unescaped
_WORDS = np.array([b'"%s"' % word.encode() for word in NON_FINITE], object)


def tensor_node(array: Array) -> dict[str, object]:
    return {"shape": array.shape, "data": array}


def write_document(document: object) -> list[bytes]:
    """The text, in parts. Each array in the document becomes a flat list."""
    long_arrays: list[Array] = []

    def write_array(array: Array) -> orjson.Fragment:
        if array.size <= _ELEMENTS_A_PIECE:
            return orjson.Fragment(_list_of(array.ravel()))
        long_arrays.append(array.ravel())
        return orjson.Fragment(b"[%s]" % _GAP)

    first, *rest = orjson.dumps(document, default=write_array).split(_GAP)
    parts = [first]
    for flat, text_after in zip(long_arrays, rest, strict=True):
        for start in range(0, flat.size, _ELEMENTS_A_PIECE):
            text = memoryview(_list_of(flat[start : start + _ELEMENTS_A_PIECE]))
            parts.append((b"," if start else b"") + text[1:-1])
        parts.append(text_after)
    return parts


def _list_of(flat: Array) -> bytes:
    """Floats are written as doubles, so a reader of either width gets exactly the value."""
    flat = flat.astype(np.float64, copy=False) if flat.dtype.kind == "f" else flat
    text = orjson.dumps(flat, option=orjson.OPT_SERIALIZE_NUMPY)
    if ord("n") not in text:
        return text
    # orjson writes null for what is not finite. Single letters are found far faster than a word.
    text = text.replace(b"l", b"").replace(b"u", b"")
    special = flat[~np.isfinite(flat)]
    kinds = (special > 0) + 2 * (special < 0)
    if (kinds == kinds[0]).all():
        return text.replace(b"n", _WORDS[kinds[0]])
    return text.replace(b"n", b"%s") % tuple(_WORDS[kinds])
