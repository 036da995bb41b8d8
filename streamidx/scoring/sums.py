"""Arithmetic under which equal documents get equal scores, whatever the order of their words."""

from streamidx.kernels import inlined

ZERO = 0.0, 0.0
_SPLITTER = 2.0**13 + 1


@inlined
def plus(total: tuple[float, float], value: float) -> tuple[float, float]:
    """A sum beside what rounding took from it (Knuth's TwoSum), so that its order does not matter."""
    high = total[0] + value
    taken = high - total[0]
    return high, total[1] + ((total[0] - (high - taken)) + (value - taken))


@inlined
def rounded(score: float) -> float:
    """Keep 40 bits (Veltkamp's split), so that last-bit errors do not break a tie or push a cosine past 1."""
    scaled = score * _SPLITTER
    return scaled - (scaled - score)
