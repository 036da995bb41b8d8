"""Terms and their document frequencies as one JSON object, which SQL can read and we can read fast."""

import numpy as np
import orjson

from streamidx.analysis.counts import Terms
from streamidx.arrays import Array
from streamidx.jit import Kernel

_QUOTE, _BACKSLASH, _COLON, _COMMA, _ZERO, _SPACE, _OPEN, _CLOSE = b'"\\:,0 {}'


def encode(terms: Terms, df: Array) -> bytes:
    letters = int((terms.ends - terms.starts).sum())
    out = np.empty(letters + 16 * terms.size + 2, np.uint8)
    size = _write_plain(letters + len(df) * 8, terms, df, out)
    if size < 0:
        return orjson.dumps(dict(zip(terms.strings(), df.tolist(), strict=True)))
    return out[:size].tobytes()


def decode_terms(stored: bytes) -> Terms:
    if _BACKSLASH in stored:
        return Terms.of(list(orjson.loads(stored)))
    data = np.frombuffer(bytearray(stored), np.uint8)
    quotes = np.flatnonzero(data == _QUOTE)
    return Terms(data, quotes[:-1:2] + 1, quotes[1::2].copy())


@Kernel
def _write_plain(terms: Terms, df: Array, out: Array) -> int:
    """Returns the length written, or -1 at a term that JSON must escape."""
    out[0] = _OPEN
    at = 1
    for number in range(len(df)):
        if number:
            out[at] = _COMMA
            at += 1
        out[at] = _QUOTE
        for byte in terms.data[terms.starts[number] : terms.ends[number]]:
            if byte < _SPACE or byte in (_QUOTE, _BACKSLASH):
                return -1
            at += 1
            out[at] = byte
        out[at + 1] = _QUOTE
        out[at + 2] = _COLON
        at += 3
        value = df[number]
        digits = 1
        while value >= 10**digits:
            digits += 1
        for place in range(digits - 1, -1, -1):
            out[at + place] = _ZERO + value % 10
            value //= 10
        at += digits
    out[at] = _CLOSE
    return at + 1
