"""One suite's run on one corpus: what it is given, and the figures it records."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bench.harness import corpora

HEADINGS = ("Work", "Corpus", "streamidx", "Against", "Ratio", "Target", "Result", "p99, ours / theirs")

_SCALES = {"s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs")], "B": [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")]}


class WrongAnswer(Exception):
    """A result differs from the oracle's, so no timing of it is worth recording."""


class Skipped(Exception):
    """The suite lacks something that it needs; the message says what."""


def check(holds: object, otherwise: str) -> None:
    if not holds:
        raise WrongAnswer(otherwise)


@dataclass
class Row:
    """A figure of ours, beside a peer's or a fixed limit. `target` is the least ratio that passes."""

    work: str
    corpus: str
    ours: float
    unit: str = "s"
    peer: str = ""
    theirs: float | None = None
    target: float | None = None
    higher_is_better: bool = False
    column: str = ""  # Rows that differ only in this share one line of the docs' table.
    p99: float | None = None
    their_p99: float | None = None

    @property
    def ratio(self) -> float | None:
        """How many times better our figure is: under 1 is a loss."""
        if self.theirs is None:
            return None
        over, under = (self.ours, self.theirs) if self.higher_is_better else (self.theirs, self.ours)
        return over / under if under else float("inf") if over else 1.0

    @property
    def met(self) -> bool | None:
        return None if self.target is None or self.ratio is None else self.ratio >= self.target

    def cells(self) -> tuple[str, ...]:
        against = self.peer if self.theirs is None else f"{self.peer}: {quantity(self.theirs, self.unit)}"
        ratio = "" if self.ratio in (None, float("inf")) else f"{quantity(self.ratio)}x"
        target = "" if self.target is None else f"{quantity(self.target)}x"
        result = {None: "", True: "met", False: "**missed**"}[self.met]
        work = f"{self.work}, {self.column}" if self.column else self.work
        tails = " / ".join(quantity(p99, self.unit) for p99 in (self.p99, self.their_p99) if self.p99 and p99)
        return work, self.corpus, quantity(self.ours, self.unit), against, ratio, target, result, tails


def quantity(value: float, unit: str = "") -> str:
    """Three significant digits; seconds ("s") and bytes ("B") get a fitting prefix."""
    scales = _SCALES.get(unit, [(1, unit)])
    scale, unit = next((pair for pair in scales if abs(value) >= pair[0]), scales[-1])
    value /= scale
    return f"{value:{',.0f' if abs(value) >= 100 else '.3g'}} {unit}".strip()


class Trial:
    """What a suite's `run` receives. `scratch` is an empty folder on disk, removed afterwards."""

    def __init__(self, corpus: str, scratch: Path, data: Path | None) -> None:
        self.corpus = corpus
        self.scratch = scratch
        self.rows: list[Row] = []
        self._data = data

    @cached_property
    def texts(self) -> list[str]:
        return corpora.load(self.corpus)

    def dataset(self, name: str) -> Path:
        """The folder of a public set under `--data`. Without it the suite is skipped."""
        if self._data is None or not (self._data / name).is_dir():
            raise Skipped(f"it needs --data DIR, with a folder {name} in DIR")
        return self._data / name

    def web_queries(self) -> list[str]:
        """Short queries that people typed, or none without `--data`."""
        try:
            return (self.dataset("web-queries") / "queries.txt").read_text("utf-8").splitlines()
        except Skipped as reason:
            print(f"Skipped the web queries: {reason}")
            return []

    def record(
        self,
        work: str,
        ours: float,
        unit: str = "s",
        *,
        peer: str = "",
        theirs: float | None = None,
        target: float | None = None,
        higher_is_better: bool = False,
        column: str = "",
    ) -> None:
        """Record one figure. "Within 3x" is `target=1 / 3`; a fixed bound is `peer="limit", target=1`."""
        tails = [getattr(figure, "p99", None) for figure in (ours, theirs)]
        theirs = None if theirs is None else float(theirs)
        row = Row(
            work, self.corpus, float(ours), unit, peer, theirs, target, higher_is_better, column, *tails
        )
        self.rows.append(row)
        print(line(row.cells()), flush=True)

    def compare(
        self, work: str, figures: Mapping[str, float], target: float | None = None, unit: str = "s"
    ) -> None:
        """Record `figures["ours"]` against the lowest of the others, and name the rest in passing."""
        best, *rest = sorted((name for name in figures if name != "ours"), key=figures.__getitem__)
        peer = "".join(f"{name}: {quantity(figures[name], unit)}; " for name in reversed(rest)) + best
        self.record(work, figures["ours"], unit, peer=peer, theirs=figures[best], target=target)


def line(cells: tuple[str, ...]) -> str:
    """A row of the table on the terminal."""
    plain = (cell.replace("**", "") for cell in cells)
    return "{:<52} {:<8} {:>10}  {:<40} {:>8} {:>7}  {:<6}  {}".format(*plain).rstrip()
