"""Making sure that this process cuts text into the same terms as the one that counted the documents.

Another Python has other Unicode tables, and another stemmer or dictionary other words. The file names the
versions that wrote it. Where they differ, the stored texts are counted again, and the counts must agree.
"""

from streamidx.errors import StreamidxError
from streamidx.segments.reader import Reader
from streamidx.segments.segment import LAST


class TokeniserCheck:
    """Remembers how far it has checked."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._checked = 0, 0  # a generation of rebuilding, and the last seq
        self._has_warned = False

    def check(self, reader: Reader) -> None:
        state, settings = reader.snapshot.state, reader.snapshot.settings
        if not state.documents or state.tokeniser == settings.tokeniser:
            return
        both = (
            f"{self._name} was indexed with {state.tokeniser}, and this installation has {settings.tokeniser}"
        )
        if settings.store_text:
            self._warn(f"{both}: checking its texts. The next add, or `verify --repair`, ends the need.")
            self._recount(reader, both)
            return
        # Unicode never changes how an assigned character is normalised or folded. The others promise nothing.
        differing = set(state.tokeniser.split(", ")) ^ set(settings.tokeniser.split(", "))
        if not all(part.startswith("unicode ") for part in differing):
            raise StreamidxError(
                f"{both}; with store_text=False nothing shows that they give the same terms:"
                " install the former, or add the documents to a new index"
            )
        self._warn(f"{both}: words with characters that only one of them knows may not be found.")

    def _recount(self, reader: Reader, both: str) -> None:
        from streamidx.segments.verify import first_miscounted

        state = reader.snapshot.state
        after = self._checked[1] if self._checked[0] == state.rebuilt else 0
        for place, last in enumerate(reader.snapshot.segments[:, LAST].tolist()):
            if last > after and (id := first_miscounted(reader, place, after)) is not None:
                raise StreamidxError(
                    f"{both}, which finds other terms in document {id!r}:"
                    " `streamidx verify --repair` counts them anew"
                )
        self._checked = state.rebuilt, state.arrivals

    def _warn(self, message: str) -> None:
        import logging

        if not self._has_warned:
            self._has_warned = True
            logging.getLogger("streamidx").warning("%s", message)
