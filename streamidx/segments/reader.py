"""One read of one snapshot: its terms, its documents, and their counts."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from streamidx.analysis.analyzer import Analyzer
from streamidx.analysis.counts import TOKEN_END, Terms
from streamidx.analysis.streams import TOKEN_END_BYTE, stream_of
from streamidx.arrays import I32, I64, U8, U16, U32, Array
from streamidx.errors import damaged, unknown_id
from streamidx.kernels import INDEX, kernel
from streamidx.scoring.weighting import Weighting, checked_weighting
from streamidx.segments import columns, dictionary, frequencies, postings, rows, segment, soundness, strings
from streamidx.segments.batch import checked_name
from streamidx.segments.cache import MISSED, Pages, can_look_ahead, fetch, fetch_piece, fetch_u32
from streamidx.segments.columns import Columns
from streamidx.segments.layout import size_of, start_of
from streamidx.segments.loader import Loader
from streamidx.segments.postings import Postings, lower_bound
from streamidx.segments.rows import SPARE, Entries, Rows
from streamidx.segments.segment import DOCUMENTS, FIRST, LAST, PLACE, PLACE_BITS, SEQS, WIDTH, record_span
from streamidx.store import documents

_TERMS_AT_ONCE = 1 << 10
_NO_ANCHORS = np.zeros(0, np.uint16)


class Reader(Loader):
    """Documents go by their numbers in the snapshot, and terms by their ids, -1 for one that is unknown."""

    __slots__ = ("weighting",)
    weighting: Weighting  # the handle's default

    @property
    def analyzer(self) -> Analyzer:
        return self.snapshot.settings.analyzer

    def chosen(self, weighting: Weighting | None) -> Weighting:
        return self.weighting if weighting is None else checked_weighting(weighting)

    def damped(self, weighting: Weighting | None) -> Weighting:
        return self.weighting.damped() if weighting is None else checked_weighting(weighting)

    def need_text(self, purpose: str) -> None:
        self.snapshot.settings.need_text(purpose)

    # Terms

    def token_ids(self, stream: U8, ids: I64) -> None:
        """Fill in the id of each token of a stream, and END_OF_TEXT for each end of a text."""
        snapshot = self.snapshot
        ids.fill(dictionary.PENDING)
        self.run(dictionary.look_up, snapshot.dictionary, stream, ids, self.workspace.block)
        if (foreign := snapshot.statistics.foreign) is not None:
            ends = np.flatnonzero(stream >= dictionary.TEXT_END)
            absent = np.flatnonzero(ids[: len(ends)] == dictionary.ABSENT)
            found = foreign.find(Terms(stream, np.append(0, ends + 1)[absent], ends[absent]))
            found += np.where(found < 0, 0, snapshot.manifest.ids)
            # The vocabulary may have grown for a later snapshot.
            ids[absent] = np.where(found < len(self.all_df()), found, dictionary.ABSENT)

    def stream_ids(self, stream: U8, size: int) -> I64:
        """The same in a new array, given how many tokens and ends there are."""
        ids = np.empty(size, np.int64)
        self.token_ids(stream, ids)
        if self.snapshot.statistics.foreign is None:
            soundness.check_ids(ids, self.snapshot.manifest.ids)
        return ids

    def term_ids(self, terms: Terms) -> I64:
        return self.stream_ids(strings.joined(terms, TOKEN_END)[0], terms.size)

    def ids_of(self, tokens: Sequence[str]) -> I64:
        return self.stream_ids(stream_of([tokens]), len(tokens) + 1)[:-1]

    def terms(self, ids: Array) -> list[str]:
        """How the terms with these ids are spelt."""
        foreign, own = self.snapshot.statistics.foreign, self.snapshot.manifest.ids
        if foreign is not None and (is_foreign := ids >= own).any():
            spelt = (
                iter(self.terms(ids[~is_foreign])),
                iter(foreign.terms.take(ids[is_foreign] - own).strings()),
            )
            return [next(spelt[side]) for side in is_foreign.tolist()]
        found: list[str] = []
        for first in range(0, len(ids), _TERMS_AT_ONCE):
            some = ids[first : first + _TERMS_AT_ONCE].astype(np.int64)
            starts, ends = np.empty((2, len(some)), np.int64)
            if self.run(dictionary.find_spellings, self.snapshot.dictionary, some, starts, ends):
                raise damaged("a term is missing from its dictionary")
            text, _ = strings.joined(Terms(self.pages.u8, starts, ends), TOKEN_END)
            found += _strings(text.tobytes().replace(TOKEN_END_BYTE, b"\0"), len(some), "a term")
        return found

    def run_of(self, layout: Sequence[int]) -> dictionary.Run:
        run = dictionary.Run(*self.arrays(layout, dictionary.TYPES))
        return soundness.check_run(run, self.snapshot.manifest.ids)

    def sorted_terms(self) -> tuple[I64, Terms]:
        """The whole dictionary. The order is kept for as long as its runs stay the same."""
        snapshot = self.snapshot
        layouts, ids, terms = snapshot.lasting.get("sorted terms", (None, None, None))
        if layouts != snapshot.manifest.dictionary:
            runs = map(self.run_of, snapshot.manifest.dictionary)
            none = Terms.of([]), np.zeros(0, np.uint32)
            terms, ids = dictionary.joined([none, *((run.terms, run.ids) for run in runs)])
            order = strings.sorted_order(terms)
            ids, terms = ids[order].astype(np.int64), terms.take(order)
            snapshot.lasting["sorted terms"] = snapshot.manifest.dictionary, ids, terms
        return ids, terms

    def own_frequencies(self, ids: Array, with_anchors: bool = False) -> tuple[I32, U16]:
        """The signed df of some terms in this file, and perhaps their anchors."""
        df = np.empty(len(ids), np.int32)
        anchors = np.empty(len(ids), np.uint16) if with_anchors else _NO_ANCHORS
        self.run(
            frequencies.look_up, self.snapshot.frequencies, ids.astype(np.int64, copy=False), df, anchors
        )
        return df, anchors

    def all_own_frequencies(self) -> tuple[I32, U16]:
        """The same for every id, in new arrays."""
        manifest = self.snapshot.manifest
        df, anchors = np.zeros(manifest.ids, np.int32), np.zeros(manifest.ids, np.uint16)
        folded_df, folded_anchors = self.arrays(manifest.folded, frequencies.TYPES[:2])
        df[: len(folded_df)], anchors[: len(folded_anchors)] = folded_df, folded_anchors
        self.snapshot.frequencies.apply_to(df, anchors)
        return df, anchors

    def df(self, ids: Array) -> I32:
        """What weights go by. It is 0 or less for what is no term of a live text."""
        supplied = self.snapshot.statistics.df
        return self.own_frequencies(ids)[0] if supplied is None else np.where(ids < 0, 0, supplied[ids])

    def all_df(self) -> I32:
        snapshot = self.snapshot
        if snapshot.statistics.df is not None:
            return snapshot.statistics.df
        df = snapshot.memo.get("df")
        return snapshot.remember("df", self.all_own_frequencies()[0]) if df is None else df

    # Documents

    def number_of(self, id: str | int) -> int:
        numbers = self.numbers_of([checked_name("id", id)])
        if not len(numbers):
            raise unknown_id(id)
        return int(numbers[0])

    def numbers_of(self, ids: Sequence[str]) -> I64:
        """The sorted numbers of those documents that exist."""
        numbers = self.numbers_at(np.array(sorted(documents.seqs_of(self.connection, ids)), np.int64))
        if wrong := set(self.ids(numbers)).difference(ids):
            raise damaged(f"an id leads to another document, {min(wrong)!r}")
        return numbers

    def numbers_at(self, seqs: I64) -> I64:
        numbers = np.empty(len(seqs), np.int64)
        if self.run(_find_numbers, self.snapshot.table, seqs, numbers):
            raise damaged("a document has no term counts")
        return numbers

    def seqs(self, numbers: I64) -> I64:
        seqs = np.empty(len(numbers), np.int64)
        self.run(_find_seqs, self.snapshot.table, numbers, seqs)
        return seqs

    def ids(self, numbers: I64) -> list[str]:
        data, _ = self._gather(numbers, segment.ID_BOUNDS, 24)
        return _strings(data[:-SPARE].data, len(numbers), "an id")

    def text(self, number: int) -> str | None:
        ((*_, content),) = documents.rows_at(self.connection, self.seqs(np.array([number])).tolist(), True)
        return content if type(content) is str else None

    def rows(self, numbers: I64) -> Rows:
        return Rows(*self._gather(numbers, segment.ROW_BOUNDS, 256))

    def entries(self, numbers: I64) -> Entries:
        """Some documents' tokens and their counts, those that are no terms too."""
        return self.decode(self.rows(numbers))

    def decode(self, some: Rows) -> Entries:
        entries = rows.decode(some, self.workspace.tally(self.snapshot.manifest.ids))
        soundness.check_ids(entries.terms, self.snapshot.manifest.ids)
        return entries

    def _gather(self, numbers: I64, array: int, usual_size: int) -> tuple[U8, U32]:
        """The documents' pieces of the array after `array`, which has their bounds. SPARE zeros follow."""
        data = np.empty(usual_size * len(numbers) + SPARE, np.uint8)
        bounds = np.zeros(len(numbers) + 2, np.uint32)
        while (size := self.run(_gather, self.snapshot.table, array, numbers, data, bounds)) > len(data):
            data = np.concatenate([data, np.empty(size, np.uint8)])
        return data[:size], bounds[:-1]

    # Segments

    def array(self, record: I64, array: int) -> Array:
        return self.arrays(record[array:], [segment.TYPES[array - SEQS]])[0]

    def lengths(self, record: I64) -> U16:
        """By section and document."""
        lengths = self.array(record, segment.LENGTHS)
        soundness.check_lengths(record, lengths, len(self.snapshot.manifest.tokens))
        return lengths.reshape(-1, postings.padded(record[DOCUMENTS]))

    def contents(self, record: I64) -> segment.Contents:
        arrays, sections = self.arrays(record[SEQS:], segment.TYPES), len(self.snapshot.manifest.tokens)
        return segment.contents_of(
            record, soundness.check_contents(record, arrays, sections), self.columns(record)
        )

    def postings(self, record: I64) -> Postings:
        inverted = Postings(*self.arrays(record[segment.POSTINGS :], postings.TYPES))
        return soundness.check_postings(record, inverted, self.snapshot.manifest.ids)

    def columns(self, record: I64) -> Columns:
        return columns.checked(
            Columns(*self.arrays(record[segment.COLUMNS :], columns.TYPES)), int(record[DOCUMENTS])
        )

    def deleted(self, record: I64) -> U8:
        """1 for each deleted document of a segment, in a new array."""
        size, start = int(record[DOCUMENTS]), int(record[segment.TOMBSTONES])
        if not record[segment.DELETED]:
            return np.zeros(size, np.uint8)
        bits = self.bytes_between(start, start + (size + 7) // 8)
        marks = np.unpackbits(bits, count=size, bitorder="little")
        if np.count_nonzero(marks) != record[segment.DELETED]:
            raise damaged(f"the tombstones of segment {record[FIRST]} do not match their count")
        return marks

    def live(self, record: I64) -> I64:
        """The places of a segment's live documents."""
        return np.flatnonzero(self.deleted(record) == 0)

    def scan(self, segments: Iterable[int] | None = None) -> Iterator[tuple[I64, Entries]]:
        """The numbers and entries of the live documents, a segment at a time."""
        records = self.snapshot.segments
        for place in range(len(records)) if segments is None else segments:
            record = records[place]
            bounds, data = self.arrays(record[segment.ROW_BOUNDS :], (np.uint32, np.uint8))
            entries, live = self.decode(soundness.check_rows(record, Rows(data, bounds))), self.live(record)
            yield place << PLACE_BITS | live, entries.take(live) if record[segment.DELETED] else entries


def _strings(data: bytes | memoryview, count: int, what: str) -> list[str]:
    """Stored strings, each followed by NUL."""
    with suppress(UnicodeDecodeError):
        found = str(data, "utf-8").split("\0")
        if not found.pop() and len(found) == count:
            return found
    raise damaged(f"{what} in its index is malformed")


@kernel
def _find_numbers(pages: Pages, table: I64, seqs: I64, numbers: I64) -> int:
    """Counts the seqs that no segment has."""
    unknown = 0
    for i in range(len(seqs)):
        low, high = 0, len(table) // WIDTH
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if table[middle * WIDTH + LAST] < seqs[i] else (low, middle)
        if low * WIDTH == len(table) or seqs[i] < table[low * WIDTH + FIRST]:
            unknown += 1
            continue
        record = table[record_span(low)]
        place = wanted = seqs[i] - record[FIRST]
        if size_of(record, SEQS):
            at = fetch(pages, start_of(record, SEQS), 4 * record[DOCUMENTS])
            if at < 0:
                continue
            gaps = pages.u32[at >> 2 : (at >> 2) + record[DOCUMENTS]]
            place = lower_bound(gaps, 0, len(gaps) - 1, wanted)
            unknown += gaps[place] != wanted
        unknown += place >= record[DOCUMENTS]
        numbers[i] = low << PLACE_BITS | place
    return unknown


@kernel
def _find_seqs(pages: Pages, table: I64, numbers: I64, seqs: I64) -> int:
    for i in range(len(numbers)):
        record, place = table[record_span(numbers[i] >> PLACE_BITS)], numbers[i] & PLACE
        gap = fetch_u32(pages, start_of(record, SEQS), place) if size_of(record, SEQS) else place
        seqs[i] = record[FIRST] + gap
    return 0


@kernel
def _gather(pages: Pages, table: I64, array: int, numbers: I64, data: U8, bounds: U32) -> int:
    """Goes on from the piece that the last of `bounds` names. Gives the size, which may be more than fits."""
    done = int(bounds[len(bounds) - 1])
    size = int(bounds[done])
    for i in range(done, len(numbers)):
        record = table[record_span(numbers[i] >> PLACE_BITS)]
        at, length = fetch_piece(
            pages, start_of(record, array), start_of(record, array + 1), numbers[i] & PLACE
        )
        if pages.misses[MISSED]:
            if not can_look_ahead(pages):
                break
            continue
        if size + length + SPARE > len(data):
            return size + length + SPARE
        for j in range(length):
            data[size + j & INDEX] = pages.u8[at + j & INDEX]
        size += length
        bounds[i + 1], bounds[len(bounds) - 1] = size, i + 1
    data[size] = data[size + 1] = data[size + 2] = 0
    return size + SPARE
