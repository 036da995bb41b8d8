"""What a load has done, and what its user should hear of."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict

from streamidx.errors import InputError
from streamidx.ingest.batches import Receipt, SourceBatch
from streamidx.ingest.folders import GONE
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers.fields import Skipped
from streamidx.ingest.reading import where
from streamidx.store.documents import parse_metadata
from streamidx.store.sources import Reject
from streamidx.wording import counted, first_few

_ROWS_SHOWN = 20


class Report:
    """It is filled as commits return, so it is right after an error too. `say` hears of faults at once."""

    def __init__(self, say: Callable[[str], object]) -> None:
        self.counts = Counter[str]()
        self.labels: set[str | None] = set()
        # By reason: the files that have left a folder, with their numbers of documents.
        self.missing: dict[str, dict[str, int]] = {}
        self._say = say
        self._skipped: dict[str, list[str]] = {}
        self._stale = Counter[str]()
        self._fields: set[str] = set()  # of each batch's first document
        self._notices: list[str] = []
        self._repeats: list[str] = []
        self._bad_rows = self._bad_files = 0
        # The first fault waits: if no other follows, it is the error.
        self._held: list[str] = []

    def problem(self, name: str, problem: InputError) -> None:
        """With a file that a scan has found."""
        if isinstance(problem, Skipped):
            self._skipped.setdefault(str(problem), []).append(name)
        else:
            self._bad_files += 1
            self._say(f"{name}: {problem}")

    def count(self, batch: SourceBatch, receipt: Receipt) -> None:
        documents = batch.documents
        self.counts.update(
            asdict(receipt.tally), skipped=len(receipt.repeats), empty=documents.sizes.count(0)
        )
        self.counts["rejected"] += len(receipt.rejects)
        self.labels.update(documents.labels)
        self._fields.update(*map(parse_metadata, documents.metadata[:1]))
        if receipt.stale:
            self._stale[batch.source] += receipt.stale
        shown = receipt.repeats[: _ROWS_SHOWN - len(self._repeats)]
        self._repeats += [f"{batch.where(place)}: skipped, {why}" for place, why in shown]
        self._notices += [f"{batch.where(place)}: {notice}" for place, notice in batch.notices]
        for place, why in batch.skipped:
            self.problem(batch.where(place), Skipped(why))
        for reject in receipt.rejects:
            self._reject(reject)

    def _reject(self, reject: Reject) -> None:
        self._bad_files += reject.place is None
        self._bad_rows += reject.place is not None
        if reject.place is None or self._bad_rows <= _ROWS_SHOWN:
            self._held.append(f"{where(reject.source, reject.place)}: {reject.reason}")
            if self._bad_rows + self._bad_files > 1:
                self._release()

    def _release(self) -> None:
        while self._held:
            self._say(self._held.pop(0))

    @property
    def any_committed(self) -> bool:
        return any(self.counts[name] for name in ("added", "replaced", "unchanged", "skipped"))

    @property
    def gone(self) -> int:
        """How many documents their sources no longer have."""
        return self._stale.total() + sum(sum(sizes.values()) for sizes in self.missing.values())

    def summary(self) -> str:
        done = ", ".join(f"{self.counts[name]:,} {name}" for name in ("added", "replaced", "unchanged"))
        return done + f", {self.counts['skipped']:,} skipped as duplicates" * bool(self.counts["skipped"])

    def failure(self, lister: str | None) -> str | None:
        """What was left out, if anything. `lister` is a command that lists the bad rows."""
        rows, files = self._bad_rows, self._bad_files
        if self._held and rows + files == 1:
            return self._held[0] + "; the rest is committed" * self.any_committed
        self._release()
        parts = [counted(rows, "bad row")] if rows else []
        parts += [f"all or part of {counted(files, 'file')}"] if files else []
        more = f"; '{lister}' lists them all" * bool(lister and rows > _ROWS_SHOWN)
        return f"left out {' and '.join(parts)}{more}" if parts else None

    def remarks(self, options: ReadOptions, searched: Collection[str], pruned: bool) -> Iterator[str]:
        """`searched` are the index's fields."""
        yield from self._notices + self._repeats
        for reason, names in self._skipped.items():
            yield f"Skipped ({reason}): {first_few(names)}"
        if self.counts["empty"]:
            yield f"No text in {counted(self.counts['empty'], 'document')}; they are kept, and match nothing"
        for name, count in self._stale.items():
            fate = "deleted" if pruned else "kept; --prune deletes such rows"
            yield f"{name} no longer has {counted(count, 'row')} added from it earlier: {fate}"
        for reason, sizes in self.missing.items():
            fate = "deleted" if pruned else "kept; --prune deletes them"
            state = "No longer there" if reason == GONE else f"Added earlier, and now skipped ({reason})"
            yield f"{state}: {first_few(list(sizes))}; {counted(sum(sizes.values()), 'document')} {fate}"
        if (label := options.label) and self.labels == {None}:
            yield f"Nothing got a label: --label names a field. To give one, use --default-label {label}"
        for name in sorted(self._fields):
            if name not in searched and name.casefold() in searched:
                yield f"find searches the field {name.casefold()}, not {name}: see 'reindex --field'"
        if options.id in searched and options.id not in options.text:
            yield f"{options.id} gives the ids, which are not searched: give it as a --text too"
