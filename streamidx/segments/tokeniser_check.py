"""Making sure that this process cuts text into the same terms as the one that counted the documents.

Another Python has other Unicode tables, and another stemmer or dictionary other words. The file names the
versions that wrote it. Where they differ, the stored texts are counted again, and the counts must agree.
"""

import sqlite3
from functools import cached_property

from streamidx.analysis.analyzer import Analyzer
from streamidx.segments.verify import first_miscounted
from streamidx.errors import StreamidxError
from streamidx.store import segments


class TokeniserCheck:
    """Remembers how far it has checked. Each Reader and Writer has its own, under its own lock."""

    def __init__(self, analyzer: Analyzer, store_text: bool, name: str) -> None:
        self._analyzer, self._store_text, self._name = analyzer, store_text, name
        self._checked = self._rebuilt = 0
        self._has_warned = False

    @cached_property
    def version(self) -> str:
        return ", ".join(f"{part} {number}" for part, number in sorted(self._analyzer.fingerprint().items()))

    def check(self, connection: sqlite3.Connection, state: segments.State) -> None:
        if state.rebuilt != self._rebuilt:
            self._checked, self._rebuilt = 0, state.rebuilt
        if state.tokeniser == self.version or not state.documents:
            return
        both = f"{self._name} was indexed with {state.tokeniser}, and this installation has {self.version}"
        if self._store_text:
            self._warn(f"{both}: checking its texts. The next add, or `verify --repair`, ends the need.")
            self._recount(connection, both)
            return
        # Unicode never changes how an assigned character is normalised or folded. The others promise nothing.
        differing = set(state.tokeniser.split(", ")) ^ set(self.version.split(", "))
        if not all(part.startswith("unicode ") for part in differing):
            raise StreamidxError(
                f"{both}; with store_text=False nothing shows that they give the same terms:"
                " install the former, or add the documents to a new index"
            )
        self._warn(f"{both}: words with characters that only one of them knows may not be found.")

    def _recount(self, connection: sqlite3.Connection, both: str) -> None:
        for entry in segments.listing(connection):
            # A segment of this transaction may be rolled back, so it is its generation that is remembered.
            if entry.generation > self._checked:
                segment = segments.load_live(connection, entry)
                if (id := first_miscounted(connection, entry, segment, self._analyzer)) is not None:
                    raise StreamidxError(
                        f"{both}, which finds other terms in document {id!r}:"
                        " `streamidx verify --repair` counts them anew"
                    )
        self._checked = segments.load_state(connection).generation

    def _warn(self, message: str) -> None:
        import logging

        if not self._has_warned:
            self._has_warned = True
            logging.getLogger("streamidx").warning("%s", message)
