"""Draws by inversion, from the same counters as the kernels use."""

import numpy as np

from probserve.backends.positions import Positions
from probserve.backends.protocol import Call, Cancellation, Outputs
from probserve.backends.scipy.tails import Tails
from probserve.distributions.common.special import sc
from probserve.tensors import FLOAT64, Array

_WORD = np.uint64(0xFFFFFFFF)


def philox(words: list[Array], key: int) -> list[Array]:
    """Philox4x32-10, on four arrays of uint64 that each hold 32 bits."""
    for turn in range(10):
        low_key, high_key = key % (1 << 32) + turn * 0x9E3779B9, (key >> 32) + turn * 0xBB67AE85
        first, second = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        mixed = (second >> 32) ^ words[1] ^ low_key, (first >> 32) ^ words[3] ^ high_key
        words = [each & _WORD for each in (mixed[0], second, mixed[1], first)]
    return words


def _uniforms(positions: Array, stream: Positions) -> list[Array]:
    """Two for each position, strictly between 0 and 1."""
    sets, places = np.divmod(positions.astype(np.uint64), np.uint64(1 << stream.draw_bits))
    places = places + stream.first
    words = philox([places & _WORD, places >> 32, sets & _WORD, sets >> 32], stream.seed)
    return [((high << 20 | low >> 12) + 0.5) * 2.0**-52 for high, low in (words[:2], words[2:])]


def numbers(call: Call, cancellation: Cancellation) -> Outputs:
    assert call.positions
    tails = Tails(call.formula.textbook, call.inputs[1:], cancellation)
    uniform, largest = _uniforms(call.inputs[0], call.positions)[0], float(np.finfo(call.dtype).max)
    x = np.clip(tails.quantile(uniform, False, False, FLOAT64), -largest, largest)
    # Rounding may cross an end of the support.
    inward = np.where(x - tails.lowest < tails.highest - x, largest, -largest).astype(call.dtype)
    x = x.astype(call.dtype)
    is_inside = call.formula.textbook.textbook(x.astype(FLOAT64), *tails.parameters).in_support
    return Outputs(np.where(is_inside, x, np.nextafter(x, inward)), [], 0)


def vectors(call: Call, _: Cancellation) -> Outputs:
    """Gamma draws over their sum. G(a + 1) U^(1/a) is G(a), and keeps a tiny one's logarithm."""
    assert call.positions
    alpha, unit = call.inputs[1].astype(FLOAT64), 2.0**100  # of the logarithms, lest they overflow
    u, v = _uniforms(call.inputs[0], call.positions)
    boosts = np.log(v) / (alpha * unit)
    logs = np.log(sc.gammaincinv(alpha + 1, u)) + (boosts - boosts.max(-1, keepdims=True)) * unit
    return Outputs(sc.softmax(logs, -1), [], 0)
