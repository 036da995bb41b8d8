"""Adding, deleting and merging in the stored index, inside the caller's write transaction."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from streamidx.analysis.counts import Terms
from streamidx.analysis.streams import count_tokens
from streamidx.arrays import I32, I64, U16, U32
from streamidx.errors import damaged
from streamidx.segments import arrivals, columns, dictionary, merge_policy, norms, postings, rows, segment
from streamidx.segments.arrivals import Arrivals
from streamidx.segments.dictionary import Run
from streamidx.segments.draft import Draft
from streamidx.segments.postings import Postings, padded
from streamidx.segments.reader import Reader
from streamidx.segments.rows import Entries
from streamidx.segments.segment import COLUMNS, DELETED, DOCUMENTS, PLACE, PLACE_BITS, TOMBSTONES, Contents
from streamidx.segments.snapshot import Snapshot
from streamidx.segments.strings import bounds_of, sorted_order
from streamidx.segments.term_writer import TermWriter
from streamidx.store.documents import rows_at
from streamidx.threads import all_at_once

# Ids below this take under three bytes in a row, so they go to the commonest of the first terms.
_SHORT_IDS = 1 << 14
# From this many tokens on, the work of adding is shared among the cores.
OVERLAP_TOKENS = 1 << 14


class SegmentWriter:
    """Changes the reader's snapshot step by step; `finish` gives the result."""

    def __init__(self, reader: Reader, kept: dict[int, bytes] | None = None) -> None:
        """`kept` gets some of the new arrays, by their first pages."""
        self._draft = draft = Draft(reader, {} if kept is None else kept)
        self._reader, self._manifest, self._terms = reader, draft.manifest, TermWriter(draft)

    def finish(self) -> Snapshot:
        self._terms.finish()
        return self._draft.finished()

    def add(self, new: Arrivals) -> None:
        """Append a segment, after merging the last ones if they are due."""
        record, end = self._write(*self._index(new)), len(self._draft.segments)
        self._draft.replace_segments(end, end, [record])

    def delete(self, seqs: I64) -> None:
        """Take out the documents with these sorted seqs."""
        for place, _, numbers in self._by_segment(seqs):
            record = self._draft.segments[place]
            deleted = self._reader.deleted(record)
            if deleted[numbers & PLACE].any():
                raise damaged("a stored document is marked as deleted")
            deleted[numbers & PLACE] = 1
            self._manifest.documents -= len(numbers)
            self._uncount(record, numbers)
            self._draft.drop(*segment.extents(record.tolist())[1])
            record[TOMBSTONES] = self._draft.write([np.packbits(deleted, bitorder="little")])[0]
            record[DELETED] += len(numbers)
            if places := merge_policy.after_deletes(self._draft.segments, place):
                self._rewrite(places)

    def update(self, seqs: I64, fields_changed: set[int]) -> None:
        """Take the metadata and labels of the documents with these sorted seqs from their table again."""
        for place, here, numbers in self._by_segment(seqs):
            stored = rows_at(self._reader.connection, here.tolist(), text=False)
            _, _, labels, added, metadata, _ = map(list, zip(*stored, strict=True))
            record, places = self._draft.segments[place], (numbers & PLACE).astype(np.int32)
            others = np.arange(record[DOCUMENTS], dtype=np.int32)
            others[places] = -1
            parts = [self._reader.columns(record), columns.build(metadata, labels, np.array(added))]
            changed = columns.merge(parts, [others, places])
            self._draft.drop(record[COLUMNS], record[-1])
            record[COLUMNS:] = self._draft.write(changed)
            if chosen := [i for i, seq in enumerate(here.tolist()) if seq in fields_changed]:
                self._replace_fields(place, numbers[chosen], [metadata[i] for i in chosen])

    def compact(self) -> None:
        """Leave no trace of deleted documents, and as few segments as can be."""
        for places in merge_policy.fullest(self._draft.segments):
            self._rewrite(places)
        self._terms.fold(np.zeros(0, np.int64), np.zeros(0, np.int32), thorough=True)

    def _by_segment(self, seqs: I64) -> Iterator[tuple[int, I64, I64]]:
        """A segment's place, and the seqs and numbers there. The last is first, as any may then be merged."""
        while len(seqs):
            place = int(self._reader.numbers_at(seqs[-1:])[0]) >> PLACE_BITS
            seqs, here = np.split(seqs, [np.searchsorted(seqs, self._draft.segments[place, segment.FIRST])])
            yield place, here, self._reader.numbers_at(here)

    def _tally(self) -> U32:
        return self._reader.workspace.tally(self._manifest.ids)

    def _index(self, new: Arrivals) -> tuple[Contents, Postings, int, U16]:
        """Count the documents in, and give what `_write` takes."""
        (terms, tokens), documents = new.tokens, len(new.seqs)
        counts, sections = count_tokens(terms, tokens, documents), arrivals.sections(terms)
        entries, df = Entries(*counts[1:]), arrivals.signed_df(counts.numbers, sections)
        ids, make_run = self._term_ids(terms, df)
        order = ids.argsort()
        rising, df = ids[order], df[order]
        # A field's whole value is scored by the field's length, even where that is 0.
        shape = len(self._manifest.tokens) if arrivals.has_field(terms) else 1, padded(documents)
        self._manifest.documents += documents

        def count_and_merge() -> U16:
            anchors, end = self._terms.change(rising, df), len(self._draft.segments)
            if count := merge_policy.newest(self._draft.segments):
                self._rewrite(range(end - count, end))
            return anchors

        # Only the first may use SQL, the draft or the workspace.
        jobs: list[Callable[[], Any]] = [
            count_and_merge,
            make_run,
            partial(postings.invert, entries, order, rising, df, np.zeros(len(ids), np.uint32)),
            partial(rows.encode, tokens, documents, ids, sections, shape),
        ]
        results = all_at_once(jobs) if len(tokens) >= OVERLAP_TOKENS else [job() for job in jobs]
        anchors, run, (inverted, shift), (encoded, lengths, totals) = results
        self._terms.add_run(run)
        self._count_tokens(totals, 1)
        names = np.frombuffer("\0".join([*new.ids, ""]).encode(), np.uint8)
        contents = Contents(new.seqs, bounds_of(names, 0, documents), names, encoded, lengths, new.columns)
        return contents, inverted, shift, anchors

    def _term_ids(self, terms: Terms, df: I32) -> tuple[I64, Callable[[], Run | None]]:
        """The terms' ids, and a job without SQL that makes the run for `add_run` if some are new."""
        ids = self._reader.term_ids(terms)
        new = (ids < 0).nonzero()[0]
        if not len(new):
            return ids, lambda: None
        # In this order the postings of a prefix's completions lie side by side.
        new = new[sorted_order(terms.take(new))]
        if (short := _SHORT_IDS - self._manifest.ids) > 0:
            commonest = np.argsort(-np.abs(df[new]), kind="stable")
            new = new[np.append(commonest[:short], np.sort(commonest[short:]))]
        ids[new] = new_ids = self._terms.new_ids(len(new))
        runs = self._terms.take_runs(len(new))
        return ids, lambda: dictionary.merge(runs, terms.take(new), new_ids, self._manifest.seed)

    def _count_tokens(self, totals: list[int], sign: int) -> None:
        pairs = zip_longest(self._manifest.tokens, totals, fillvalue=0)
        self._manifest.tokens = [old + sign * total for old, total in pairs]

    def _uncount(self, record: I64, numbers: I64) -> None:
        entries = self._reader.entries(numbers)
        terms, df = postings.count_terms(entries, self._tally())
        signs = np.sign(self._reader.own_frequencies(terms)[0])
        in_text = self._tally()
        in_text[terms] = signs > 0
        tokens, in_text[terms] = int((entries.counts * in_text[entries.terms]).sum()), 0
        in_fields = self._reader.lengths(record)[1:, numbers & PLACE].sum(axis=1).tolist()
        self._count_tokens([tokens, *in_fields], -1)
        self._terms.change(terms, -signs * df)

    def _replace_fields(self, place: int, numbers: I64, metadata: list[str]) -> None:
        """Rows keep the tokens of their texts, which need not be stored. The whole segment is built anew."""
        reader, count = self._reader, len(numbers)
        old = (reader.terms(rows.tokens(reader.rows(one))) for one in numbers.reshape(-1, 1))
        terms, tokens = arrivals.with_fields(self._draft.settings, old, metadata)
        sections = arrivals.sections(terms)
        df = arrivals.signed_df(count_tokens(terms, tokens, count).numbers, sections)
        ids, make_run = self._term_ids(terms, df)
        self._terms.add_run(make_run())
        new, lengths, totals = rows.encode(
            tokens, count, ids, sections, (len(self._manifest.tokens), padded(count))
        )
        # Adding first keeps a fold from shedding the terms that both versions have.
        self._count_tokens(totals, 1)
        self._terms.change(ids, df)
        self._uncount(self._draft.segments[place], numbers)
        self._rewrite(
            range(place, place + 1), lambda old: segment.with_rows(old, numbers & PLACE, new, lengths)
        )

    def _rewrite(
        self, places: range, edit: Callable[[Contents], Contents] = lambda contents: contents
    ) -> None:
        """Replace neighbouring segments by one that has their live documents, if they have any."""
        draft, reader, new = self._draft, self._reader, []
        records = draft.segments[places.start : places.stop]
        living = [record for record in records if record[DELETED] < record[DOCUMENTS]]
        parts, kept = [edit(reader.contents(record)) for record in living], list(map(reader.live, living))
        # Dropping first lets the new pages take the room of the old, which then need not be zeroed.
        for record in records.tolist():
            for extent in segment.extents(record):
                draft.drop(*extent)
        if parts:
            contents = segment.merged(parts, kept)
            entries = reader.decode(contents.rows)
            terms, df = postings.count_terms(entries, self._tally())
            signs, anchors = reader.own_frequencies(terms, with_anchors=True)
            inverted = postings.invert(entries, terms, terms, np.where(signs > 0, df, -df), self._tally())
            new.append(self._write(contents, *inverted, anchors))
        draft.replace_segments(places.start, places.stop, new)

    def _write(self, contents: Contents, inverted: Postings, shift: int, anchors: U16) -> list[int]:
        """Store a segment, and give its record."""
        write, seqs = self._draft.write, contents.seqs
        values, exponent = norms.measure(inverted, len(seqs), anchors, self._terms.tf)
        counts = int(seqs[0]), int(seqs[-1]), len(seqs), 0, shift
        replaceable = 0, write([values])[0], exponent, self._manifest.documents, 0
        arrays = segment.arrays_of(contents, inverted)
        return [*counts, *replaceable, *write(arrays), *write(contents.columns)]
