"""From recorded figures to the tables in docs/benchmarks.md and the chart in docs/speed.svg."""

import re
from collections.abc import Iterable, Sequence

from bench import ROOT
from bench.harness import results
from bench.harness.discovery import Suite
from bench.harness.trial import HEADINGS, Row, quantity

PAGE = ROOT / "docs" / "benchmarks.md"
CHART = ROOT / "docs" / "speed.svg"

# These come first, in this order; any other suite follows.
LEADING = (
    "search",
    "phrases",
    "live",
    "ingest",
    "batches",
    "similarity",
    "filters",
    "churn",
    "moving",
    "startup",
    "installed",
    "memory",
    "scale",
)

# Chosen by what users do most, not by how the ratio turns out: label, suite, corpus, work.
CHARTED = (
    ("Web queries, 1M documents", "search", "million", "Cosine, web queries, top 10"),
    ("Any of 3 words, 1M", "search", "million", "Cosine, 3 words, top 10"),
    ("Any of 10 words, 1M", "search", "million", "Cosine, 10 words, top 10"),
    ("Any of 40 words, 1M", "search", "million", "Cosine, 40 words, top 10"),
    ("All of 3 words, 1M", "phrases", "million", "All of 3 words"),
    ("A phrase of 3, 1M", "phrases", "million", "A phrase of 3 words"),
    ("Top 1,000 for 10 words, 1M", "search", "million", "Cosine, 10 words, top 1,000"),
    ("Any of 10 words, 8k long documents", "search", "linux", "Cosine, 10 words, top 10"),
    ("Add, then search, 1M", "live", "million", "In one process"),
    ("Ingest in bulk, 1M", "ingest", "million", "In bulk"),
    ("Ingest, a commit per 1,000, 126k", "ingest", "gcide", "A durable commit per 1,000 documents"),
)


def write(suites: dict[str, Suite]) -> None:
    sections, setups, rows = [], {}, {}
    for name in dict.fromkeys([*LEADING, *suites]):
        suite = suites[name]
        records = [record for corpus in suite.corpora if (record := results.load(name, corpus))]
        rows[name] = [row for record in records for row in record["rows"]]
        for record in records:
            versions = ", ".join(f"{package} {version}" for package, version in record["versions"].items())
            setups.setdefault(f"{record['hardware']}. {versions}.", {})[f"`{name}`"] = None
        if rows[name]:
            parts = [f"### {suite.title}", suite.notes, f"`python -m bench {name}`", *_tables(rows[name])]
            sections.append("\n\n".join(filter(None, parts)))
    if not sections:
        raise SystemExit("Nothing is recorded yet: run `python -m bench` first.")

    verdicts = [row.met for found in rows.values() for row in found if row.met is not None]
    machines = [
        f"{', '.join(names)}: {setup}" if len(setups) > 1 else setup for setup, names in setups.items()
    ]
    body = "\n\n".join([*machines, f"{sum(verdicts)} of {len(verdicts)} targets are met.", *sections])
    markers = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- /results -->)", re.DOTALL)
    PAGE.write_text(markers.sub(lambda _: f"\n{body}\n\n", PAGE.read_text("utf-8")), "utf-8")
    _draw(rows)


def _tables(rows: list[Row]) -> Iterable[str]:
    if plain := [row.cells() for row in rows if not row.column]:
        yield _table(HEADINGS, plain)
    grid: dict[tuple[str, str], dict[str, str]] = {}
    for row in rows:
        if row.column:
            grid.setdefault((row.work, row.corpus), {})[row.column] = quantity(row.ours, row.unit)
            if row.peer:
                grid[row.work, row.corpus]["Peer"] = row.cells()[HEADINGS.index("Against")]
    if grid:
        columns = [*dict.fromkeys(row.column for row in rows if row.column), "Peer"]
        lines = [(*key, *(cells.get(column, "") for column in columns)) for key, cells in grid.items()]
        yield _table(("Work", "Corpus", *columns), lines)


def _table(headings: Sequence[str], lines: list[tuple[str, ...]]) -> str:
    used = [n for n in range(len(headings)) if any(line[n] for line in lines)]
    every = [headings, ["---"] * len(headings), *lines]
    return "\n".join(f"| {' | '.join(line[n] for n in used)} |" for line in every)


def _draw(rows: dict[str, list[Row]]) -> None:
    bars = {}
    for label, suite, corpus, work in CHARTED:
        matching = [row for row in rows[suite] if (row.corpus, row.work) == (corpus, work)]
        if matching:
            bars[label] = min(matching, key=lambda row: row.theirs)
    if not bars:
        return
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "streamidx", "font.size": 10})
    figure = Figure((8.5, 0.55 * len(bars) + 0.6), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(bars.values()):
        longest = max(row.ours, row.theirs)
        peer = re.split(r"[ ,]", row.peer.split("; ")[-1])[0]
        for shift, name, seconds, colour in (
            (-0.19, "streamidx", row.ours, "#1f6feb"),
            (0.19, peer, row.theirs, "#afb8c1"),
        ):
            bar = axes.barh(place + shift, seconds / longest, 0.36, color=colour)
            ratio = f"  ({quantity(row.ratio)}x)" if name == "streamidx" else ""
            axes.bar_label(bar, [f"{name} {quantity(seconds, 's')}{ratio}"], padding=4, fontsize=9)
    axes.set(xlim=(0, 1.45), ylim=(len(bars) - 0.5, -0.5), xticks=[], frame_on=False)
    axes.set_yticks(range(len(bars)), list(bars))
    axes.tick_params(length=0)
    axes.set_title("Time beside the fastest peer measured; shorter is better", loc="left", fontsize=11)
    figure.savefig(CHART, metadata={"Date": None, "Creator": None})
