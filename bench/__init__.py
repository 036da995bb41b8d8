"""Benchmarks: `python -m bench [SUITE...]`, then `python -m bench report`.

| Folder | Holds |
|---|---|
| `suites/` | One module for each table of docs/benchmarks.md |
| `peers/` | The other engines, and their set-up |
| `harness/` | Text, clocks, the oracle, recording and the report |
| `scenarios/` | Kills, damage, daemons and servers, which the tests run too |

A suite defines `run(trial)`; nothing registers it.

    '''A title for the table.

    Further paragraphs are printed above the table in docs/benchmarks.md.
    '''

    CORPORA = ("gcide", "million")  # a literal; `run` is called for each, or once if this is left out
    BY_NAME_ONLY = True  # optional: too slow to be part of a plain `python -m bench`

    def run(trial: Trial) -> None:
        seconds = race({"ours": ours, "tantivy": theirs}, queries)
        check(ours(queries[0]) == expected, "the hits differ from scikit-learn's")
        trial.compare("Top 10", seconds, target=2)

In `harness/`, see `trial.py` for recording, `timing.py` for clocks and `corpora.py` for text.
"""

from pathlib import Path

ROOT = Path(__file__).parent.parent
CACHE = ROOT / "bench" / ".cache"
