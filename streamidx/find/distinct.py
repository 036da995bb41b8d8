"""The best match for each value of a field."""

from collections.abc import Callable, Sequence

import numpy as np

from streamidx.arrays import I64
from streamidx.find.ranking import NO_HITS, Ranked
from streamidx.search import collectors, matched_values
from streamidx.search.tree import Listed, Not, Or, Query, Values
from streamidx.segments.reader import Reader

_LARGEST_ROUND = 1 << 14


def best(reader: Reader, name: str, depth: int, first: Callable[[list[Query], int], Ranked]) -> Ranked:
    """`first(more, n)` gives the first n matches that also match `more`.

    Each round shuts out the values that are taken, so one with very many matches costs a single round.
    """
    kept, taken, size = NO_HITS, set[bytes](), 2 * depth
    while len(kept.numbers) < depth:
        spans = [Values(matched_values.field_key_of(name, key[0]), key[1:], key[1:] + b"\0") for key in taken]
        found = first([Not(Or((Listed(np.sort(kept.numbers)), *spans)))] if len(kept.numbers) else [], size)
        kept = kept.then(found.take(np.array(unseen(keys(reader, found.numbers, name), taken), np.int64)))
        if len(found.numbers) < size:
            break
        size = max(size, min(2 * size, _LARGEST_ROUND))
    return kept.take(slice(depth))


def keys(reader: Reader, numbers: I64, name: str) -> list[list[bytes]]:
    """The values that each document has."""
    found = matched_values.listed(reader, collectors.marked(reader, [Listed(np.sort(numbers))]), name)
    own: dict[int, list[bytes]] = {number: [] for number in numbers.tolist()}
    for number, key in zip(found.numbers.tolist(), found.keys_at(found.places), strict=True):
        own[number].append(key)
    return list(own.values())


def unseen(keys: Sequence[list[bytes]], taken: set[bytes]) -> list[int]:
    """The places of the documents that share no value with one that was kept. Their values are now taken."""
    places = []
    for place, own in enumerate(keys):
        if taken.isdisjoint(own):
            taken.update(own)
            places.append(place)
    return places
