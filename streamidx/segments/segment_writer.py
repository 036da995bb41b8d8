"""Adding, deleting and merging in the stored index, inside the caller's write transaction."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamidx.arrays import I32, I64, U8, U16, U32
from streamidx.errors import damaged
from streamidx.segments import arrivals, columns, dictionary, merge_policy, norms, postings, rows, segment
from streamidx.segments.arrivals import Arrivals, Tokens
from streamidx.segments.columns import Columns
from streamidx.segments.draft import Draft
from streamidx.segments.postings import Postings
from streamidx.segments.reader import Reader
from streamidx.segments.segment import COLUMNS, DELETED, DOCUMENTS, PLACE, PLACE_BITS, TOMBSTONES, Contents
from streamidx.segments.snapshot import Snapshot
from streamidx.segments.term_writer import TermWriter
from streamidx.threads import all_at_once

# Ids below this take under three bytes in a row, so they go to the commonest of the first terms.
_SHORT_IDS = 1 << 14
# From this many tokens on, the dictionary is built on another core than the postings.
_OVERLAP_TOKENS = 1 << 17


class SegmentWriter:
    """Changes the reader's snapshot step by step; `finish` gives the result."""

    def __init__(self, reader: Reader) -> None:
        self._draft = draft = Draft(reader)
        self._reader, self._manifest, self._terms = reader, draft.manifest, TermWriter(draft)

    @property
    def written(self) -> dict[int, bytes]:
        """Some of the new arrays, by their first pages."""
        return self._draft.kept

    def finish(self) -> Snapshot:
        self._terms.finish()
        return self._draft.finished()

    def add(self, new: Arrivals) -> None:
        """Append a segment, and merge the last ones if they are due."""
        documents, width = len(new.seqs), len(self._manifest.tokens)
        ids, sections = self._reader.term_ids(new.tokens.terms), arrivals.sections(new.tokens.terms)
        width = width if width > 1 and sections.max(initial=0) > 0 else 1

        def invert() -> tuple[Contents, int, I64, I32, Postings, int]:
            encoded, lengths, tokens = rows.encode(new.tokens.numbers, documents, ids, sections, width)
            entries = self._reader.decode(encoded)
            terms, df = postings.count_terms(entries, self._tally())
            signed = np.where(sections[ids.argsort()] == 0, df, -df)
            contents = Contents(new.seqs, *_joined_ids(new.ids), encoded, lengths, new.columns)
            return (
                contents,
                tokens,
                terms,
                signed,
                *postings.invert(entries, terms, df, signed, self._tally()),
            )

        contents, tokens, terms, signed, inverted, shift = self._with_new_terms(new.tokens, ids, invert)
        self._count(documents, tokens, contents.lengths, 1)
        record = self._write(contents, inverted, shift, self._terms.change(terms, signed))
        end = len(self._draft.segments)
        self._draft.replace_segments(end, end, [record])
        if count := merge_policy.newest(self._draft.segments):
            self._rewrite(range(end + 1 - count, end + 1))

    def delete(self, seqs: I64) -> None:
        """Take out the documents with these sorted seqs, a segment at a time, the last first."""
        while len(seqs):
            place = int(self._reader.numbers_at(seqs[-1:])[0]) >> PLACE_BITS
            record = self._draft.segments[place]
            seqs, here = np.split(seqs, [np.searchsorted(seqs, record[segment.FIRST])])
            numbers, deleted = self._reader.numbers_at(here), self._reader.deleted(record)
            if deleted[numbers & PLACE].any():
                raise damaged("a stored document is marked as deleted")
            deleted[numbers & PLACE] = 1
            self._uncount(record, numbers)
            self._draft.drop(*segment.extents(record.tolist())[1])
            record[TOMBSTONES] = self._draft.write([np.packbits(deleted, bitorder="little")])[0]
            record[DELETED] += len(numbers)
            if places := merge_policy.after_deletes(self._draft.segments, place):
                self._rewrite(places)

    def update(self, seq: int, metadata: Columns, fields: list[U8] | None) -> None:
        """Give a document other columns and, unless `fields` is None, the streams of its fields' tokens."""
        numbers = self._reader.numbers_at(np.array([seq]))
        place, document = int(numbers[0]) >> PLACE_BITS, int(numbers[0]) & PLACE
        record = self._draft.segments[place]
        old, places = self._reader.columns(record), np.arange(record[DOCUMENTS], dtype=np.int32)
        # A merge keeps the order of its parts.
        before, after = np.where(places < document, places, -1), np.where(places > document, places, -1)
        changed = columns.merge([old, metadata, old], [before, places[document : document + 1], after])
        self._draft.drop(record[COLUMNS], record[-1])
        record[COLUMNS:] = self._draft.write(changed)
        if fields is not None:
            self._replace_fields(place, numbers, fields)

    def compact(self) -> None:
        """Leave no trace of deleted documents, and as few segments as can be."""
        for places in merge_policy.fullest(self._draft.segments):
            self._rewrite(places)
        self._terms.fold(np.zeros(0, np.int64), np.zeros(0, np.int32), thorough=True)

    def _tally(self) -> U32:
        return self._reader.workspace.tally(self._manifest.ids)

    def _with_new_terms(self, tokens: Tokens, ids: I64, job: Callable[[], Any]) -> Any:
        """Give the unknown terms their places in `ids`, and store them while a job that uses no SQL runs."""
        new = (ids < 0).nonzero()[0]
        if not len(new):
            return job()
        if self._manifest.ids < _SHORT_IDS:
            new = new[np.argsort(-np.bincount(tokens.numbers)[new + 1], kind="stable")]
        ids[new] = new_ids = self._terms.new_ids(len(new))
        runs = self._terms.absorbed_runs(self._manifest.dictionary, len(new))
        jobs = job, lambda: dictionary.merge(runs, tokens.terms.take(new), new_ids, self._manifest.seed)
        result, run = all_at_once(jobs) if len(tokens.numbers) >= _OVERLAP_TOKENS else (job(), jobs[1]())
        self._terms.add_run(run, len(runs))
        return result

    def _count(self, documents: int, tokens: int, lengths: U16, sign: int) -> None:
        manifest = self._manifest
        totals = [tokens, *lengths[:, 1:].sum(axis=0).tolist()] if lengths.shape[1] > 1 else [tokens]
        manifest.documents += sign * documents
        changed = [old + sign * total for old, total in zip(manifest.tokens, totals, strict=False)]
        manifest.tokens = changed + manifest.tokens[len(changed) :]

    def _uncount(self, record: I64, numbers: I64) -> None:
        entries = self._reader.entries(numbers)
        terms, df = postings.count_terms(entries, self._tally())
        signs = np.sign(self._reader.own_frequencies(terms)[0])
        tokens = int(entries.counts[signs[np.searchsorted(terms, entries.terms)] > 0].sum())
        lengths = self._reader.lengths(record)
        self._count(len(numbers), tokens, lengths[:, numbers & PLACE].T, -1)
        self._terms.change(terms, -signs * df)

    def _replace_fields(self, place: int, numbers: I64, fields: list[U8]) -> None:
        """The row keeps the tokens of its text, which need not be stored. The whole segment is built anew."""
        reader, document = self._reader, int(numbers[0]) & PLACE
        tokens = arrivals.with_fields(reader.terms(rows.tokens(reader.rows(numbers))), fields)
        ids, sections = reader.term_ids(tokens.terms), arrivals.sections(tokens.terms)
        self._with_new_terms(tokens, ids, lambda: None)
        row, lengths, size = rows.encode(tokens.numbers, 1, ids, sections, len(self._manifest.tokens))
        # Adding first keeps a fold from shedding the terms that both versions have.
        self._count(1, size, lengths, 1)
        self._terms.change(ids, np.where(sections == 0, 1, -1).astype(np.int32))
        self._uncount(self._draft.segments[place], numbers)
        self._rewrite(range(place, place + 1), lambda old: segment.with_row(old, document, row, lengths[0]))

    def _rewrite(
        self, places: range, edit: Callable[[Contents], Contents] = lambda contents: contents
    ) -> None:
        """Replace neighbouring segments by one that has their live documents, if they have any."""
        draft, reader, new = self._draft, self._reader, []
        records = draft.segments[places.start : places.stop]
        if living := [record for record in records if record[DELETED] < record[DOCUMENTS]]:
            parts = [edit(reader.contents(record)) for record in living]
            contents = segment.merged(parts, list(map(reader.live, living)))
            entries = reader.decode(contents.rows)
            terms, df = postings.count_terms(entries, self._tally())
            signed, anchors = reader.own_frequencies(terms, with_anchors=True)
            new.append(
                self._write(contents, *postings.invert(entries, terms, df, signed, self._tally()), anchors)
            )
        for record in records.tolist():
            for extent in segment.extents(record):
                draft.drop(*extent)
        draft.replace_segments(places.start, places.stop, new)

    def _write(self, contents: Contents, inverted: Postings, shift: int, anchors: U16) -> list[int]:
        """Store a segment, and give its record."""
        write, seqs = self._draft.write, contents.seqs
        values, exponent = norms.measure(inverted, len(seqs), anchors, self._terms.tf)
        counts = int(seqs[0]), int(seqs[-1]), len(seqs), 0, shift
        replaceable = 0, write([values])[0], exponent, self._manifest.documents, 0
        return [
            *counts,
            *replaceable,
            *write(segment.arrays_of(contents, inverted)),
            *write(contents.columns),
        ]


def _joined_ids(ids: list[str]) -> tuple[U32, U8]:
    data = np.frombuffer("\0".join([*ids, ""]).encode(), np.uint8)
    bounds = np.zeros(len(ids) + 1, np.uint32)
    bounds[1:] = np.flatnonzero(data == 0) + 1
    return bounds, data
