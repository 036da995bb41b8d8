"""Writing what the index knows of terms: the dictionary, df and anchors, and the norms that rest on those."""

from functools import lru_cache

import numpy as np

from streamidx.arrays import F64, I32, I64, U16, U32
from streamidx.errors import LimitError
from streamidx.scoring.weighting import CLASS_AWARE, TF, IdfCurve, Weighting
from streamidx.segments import dictionary, frequencies, norms, soundness
from streamidx.segments.draft import Draft
from streamidx.segments.frequencies import CHANGE, Frequencies
from streamidx.segments.norms import Falls, Norms
from streamidx.segments.postings import padded
from streamidx.segments.rows import MOST_TERMS
from streamidx.segments.segment import DOCUMENTS, EXPONENT, MEASURED_AT, NORMS, WEAR

# A run takes in those before it of at most this many times its size, up to a size that stalls no commit.
_ABSORB = 2
LARGEST_RUN = 1 << 21
# Small runs, and parts of the log, wait until there are this many, as a merge has a fixed cost.
_FEWEST_ABSORBED = 3
_SMALL_RUN = 1 << 13
_LARGEST_LOG_PART = 1 << 16  # bytes
# The log is folded when it has this share of a change for each id, within these limits.
_LOG_SHARE = 1 / 8
LOG_LIMITS = (1 << 16, 1 << 19)
# It is also folded when N has fallen or risen by these shares.
_MARGIN = (0.02, 0.25)
# The dictionary sheds the terms that no document has once they are this share of it.
_MOST_UNUSED = 1 / 4
# How many segments' norms one fold may measure again.
_REMEASURED = 2


class TermWriter:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._reader, self._manifest = draft, draft.reader, draft.manifest
        self._weighting = draft.settings.weighting
        self.tf = TF[self._weighting.tf]
        self._unlogged: list[I32] = []

    def new_ids(self, count: int) -> U32:
        """Ids for terms that the dictionary lacks. Those of terms that have left are used again."""
        manifest = self._manifest
        reused = min(count, manifest.free_ids)
        ids = np.arange(manifest.ids - reused, manifest.ids + count - reused).astype(np.uint32)
        if reused:
            start = (manifest.folded[frequencies.FREE] + 7 & -8) + 4 * (manifest.free_ids - reused)
            ids[:reused] = self._reader.bytes_between(start, start + 4 * reused).view(np.uint32)[::-1]
            soundness.check_ids(ids[:reused], manifest.ids)
        manifest.ids, manifest.free_ids = manifest.ids + count - reused, manifest.free_ids - reused
        if manifest.ids >= MOST_TERMS:
            raise LimitError(f"the index is over the limit of {MOST_TERMS:,} terms: shard it")
        return ids

    def take_runs(self, terms: int) -> list[dictionary.Run]:
        """Remove the last runs, which a new one of this many terms is to take in."""
        layouts, count = self._manifest.dictionary, 0
        for size in reversed(self._manifest.run_sizes):
            if size > _ABSORB * terms or size + terms > LARGEST_RUN:
                break
            count, terms = count + 1, terms + size
        if count < _FEWEST_ABSORBED and terms < _SMALL_RUN:
            return []
        kept = len(layouts) - count
        runs = list(map(self._reader.run_of, layouts[kept:]))
        for layout in layouts[kept:]:
            self._draft.drop(layout[0], layout[-1])
        self._draft.replace_dictionary(layouts[:kept])
        return runs

    def add_run(self, run: dictionary.Run | None) -> None:
        if run:
            self._draft.replace_dictionary([*self._manifest.dictionary, self._draft.write(run)])

    def change(self, terms: I64, by: I32) -> U16:
        """Add to the df of distinct terms, once the manifest has the new N. Gives their anchors."""
        manifest = self._manifest
        df, anchors = self._reader.own_frequencies(terms, with_anchors=True)
        more_terms, more_used = frequencies.add(df, by)
        manifest.terms, manifest.used_ids = manifest.terms + more_terms, manifest.used_ids + more_used
        logged = (manifest.log_bytes // 4 + sum(map(len, self._unlogged))) // CHANGE + len(terms)
        longest = min(max(_LOG_SHARE * manifest.ids, LOG_LIMITS[0]), LOG_LIMITS[1])
        if logged > longest or not manifest.margin[0] <= manifest.documents <= manifest.margin[1]:
            return self.fold(terms, df)[terms]
        falls = norms.reanchor(self._least_weights(df), df, anchors, may_raise=False)
        changes = np.empty((len(terms), CHANGE), np.int32)
        changes[:, 0], changes[:, 1], changes[:, 2] = terms, df, anchors
        self._unlogged.append(changes.ravel())
        self._draft.frequencies = self._draft.frequencies.after(changes.ravel())
        if len(falls.terms):
            self._lower_norms(falls._replace(terms=terms[falls.terms]))
        return anchors

    def finish(self) -> None:
        """Append this commit's changes to the log. Its last parts are joined, to keep the manifest short."""
        parts, log, count = self._unlogged, self._manifest.log, 0
        if not (size := 4 * sum(map(len, parts))):
            return
        for start, end in reversed(log):
            if end - start > min(_ABSORB * size, _LARGEST_LOG_PART):
                break
            count, size = count + 1, size + end - start
        kept = len(log) - count * (count >= _FEWEST_ABSORBED)
        older = [self._reader.bytes_between(*part).view(np.int32) for part in log[kept:]]
        for part in log[kept:]:
            self._draft.drop(*part)
        self._manifest.log = [*log[:kept], self._draft.write([np.concatenate(older + parts)])]
        self._unlogged = []

    def fold(self, terms: I64, new_df: I32, *, thorough: bool = False) -> U16:
        """Empty the log into new arrays, with one more change, and check every anchor. Gives all anchors.

        A `thorough` fold leaves no term that no document has, and no stale norm.
        """
        draft, manifest = self._draft, self._manifest
        df, anchors = self._reader.all_own_frequencies()
        df[terms] = new_df
        documents = manifest.documents
        manifest.margin = [documents - int(_MARGIN[0] * documents), documents + int(_MARGIN[1] * documents)]
        falls = norms.reanchor(self._least_weights(df), df, anchors, may_raise=True)
        self._lower_norms(falls)
        stale = np.flatnonzero(norms.is_stale(draft.segments, documents) | thorough)
        oldest_first = stale[np.argsort(draft.segments[stale, MEASURED_AT])]
        for place in oldest_first if thorough else oldest_first[:_REMEASURED]:
            record = draft.segments[place]
            self._replace_norms(record, norms.remeasure(self._reader, record, anchors.take, self.tf))
            record[MEASURED_AT], record[WEAR] = documents, 0
        (free,) = self._reader.arrays(manifest.folded[frequencies.FREE :], [np.uint32])
        free = np.concatenate([free[: manifest.free_ids], *self._shed(df, 0 if thorough else _MOST_UNUSED)])
        for layout in (manifest.folded, *manifest.log):
            draft.drop(layout[0], layout[-1])
        # The lowest ids are taken first, as they make the shortest rows.
        manifest.folded, manifest.free_ids = draft.write([df, anchors, np.sort(free)[::-1].copy()]), len(free)
        manifest.log, self._unlogged = [], []
        draft.frequencies = Frequencies(np.array(manifest.folded, np.int64))
        return anchors

    def _least_weights(self, df: I32) -> F64:
        """The least size of each weight while N stays in the margin. Weights are monotonic in N."""
        if self._weighting.idf in CLASS_AWARE:
            return np.zeros(len(df))  # Every labelled document moves these, so readers bound the norms.
        return norms.least_weights(*_curves(self._weighting, *self._manifest.margin), df)

    def _shed(self, df: I32, tolerated: float) -> list[U32]:
        """Rewrite the runs that have many terms that no document has, and give those terms' ids."""
        draft, manifest = self._draft, self._manifest
        if manifest.used_ids >= (1 - tolerated) * (manifest.ids - manifest.free_ids):
            return []
        layouts, freed = manifest.dictionary, []
        draft.replace_dictionary([])
        for layout in layouts:
            (ids,) = self._reader.arrays(layout[dictionary.IDS :], [np.uint32])
            kept = np.flatnonzero(df[soundness.check_ids(ids, len(df))])
            if len(kept) >= (1 - tolerated) * len(ids):
                draft.replace_dictionary([*manifest.dictionary, layout])
                continue
            freed.append(np.delete(ids, kept))
            terms = self._reader.run_of(layout).terms.take(kept)
            draft.drop(layout[0], layout[-1])
            if len(kept):
                # Or shrunken runs would pile up behind a large one, which no new run takes in.
                self.add_run(dictionary.merge(self.take_runs(len(kept)), terms, ids[kept], manifest.seed))
        return freed

    def _lower_norms(self, falls: Falls) -> None:
        records = self._draft.segments
        for place, values, walked in norms.lowered(
            self._reader, records, falls, self.tf, lambda place: norms.stored(self._reader, records[place])
        ):
            self._replace_norms(records[place], Norms(values, records[place, EXPONENT]))
            records[place, WEAR] += walked

    def _replace_norms(self, record: I64, new: Norms) -> None:
        self._draft.drop(record[NORMS], record[NORMS] + 2 * padded(record[DOCUMENTS]))
        record[NORMS], record[EXPONENT] = self._draft.write([new.values])[0], new.exponent


@lru_cache(16)
def _curves(weighting: Weighting, fewest: int, most: int) -> tuple[IdfCurve, IdfCurve]:
    return weighting.curve(fewest), weighting.curve(most)
