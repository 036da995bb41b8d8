"""Turning listed runs of words, such as "new york", into single tokens."""

from collections.abc import Iterable

from streamidx.analysis.counts import TEXT_END, TOKEN_END, Terms
from streamidx.analysis.streams import token_end
from streamidx.analysis.vocabulary import Table, Vocabulary, find_term
from streamidx.arrays import U8
from streamidx.kernels import kernel

_SPACE = ord(" ")


class Compounds:
    """Joins each run's words with spaces. Of two that overlap, the earlier wins, and then the longer."""

    def __init__(self, compounds: Iterable[str]) -> None:
        # After the compounds come their beginnings, which tell the kernel whether to read on.
        whole = list(compounds)
        beginnings = [compound[:at] for compound in whole for at, c in enumerate(compound) if c == " "]
        listed = Terms.of(whole + beginnings)
        listed.data[listed.data == _SPACE] = TOKEN_END
        self._vocabulary, self._whole = Vocabulary(), len(whole)
        self._vocabulary.intern(listed)

    def join(self, stream: U8) -> None:
        _join(stream, self._vocabulary.table, self._whole)


@kernel
def _join(stream: U8, table: Table, whole: int) -> None:
    start = 0
    while start < len(stream):
        end = longest = token_end(stream, start)
        while stream[end] != TEXT_END:
            number = find_term(table, stream, start, end)
            if number < 0:
                break
            if number < whole:
                longest = end
            end = token_end(stream, end + 1)
        for at in range(start, longest):
            if stream[at] == TOKEN_END:
                stream[at] = _SPACE
        start = longest + 1
